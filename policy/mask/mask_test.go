package mask

import (
	"encoding/json/v2"
	"maps"
	"strings"
	"testing"

	"github.com/joho/godotenv"

	"github.com/sbx/sbx/policy/internal/gitconfig"
)

// Every fake secret holds CANARY, or has it in base64.
const fakeToken = "ghp_CANARY8Kq2Zx71mVb40LsT9wYe3RdN6uHcJ5"

func TestEnvFilesKeepTheirPlainValues(t *testing.T) {
	text := "# OLD_KEY=CANARY\nPORT=3000\nexport NODE_ENV='development' # CANARY\nEMPTY=\nAPI_KEY=CANARY\nVITE_X=" + fakeToken + "\n" +
		"DATABASE_URL=\"postgres://app:CANARY@localhost/db\"\nPHRASE=my CANARY words\n" +
		"PRIVATE=\"-----BEGIN KEY-----\nINNER=CANARY\n-----END KEY-----\"\nPASTED=-----BEGIN KEY-----\nMIIeCANARYq\nx1CANARYz==\n" +
		"LONG=a\\\nB=CANARY\nLAST=\"never closed\nC=CANARY"
	want := map[string]string{
		"PORT": "3000", "NODE_ENV": "development", "EMPTY": "", "API_KEY": "sbx-withheld-API_KEY", "VITE_X": "sbx-withheld-VITE_X",
		"DATABASE_URL": "postgres://app:sbx-withheld-DATABASE_URL@localhost/db", "PHRASE": "sbx-withheld-PHRASE",
		"PRIVATE": "sbx-withheld-PRIVATE", "PASTED": "sbx-withheld-PASTED", "LONG": "sbx-withheld-LONG", "LAST": "sbx-withheld-LAST",
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r")} {
		copied := Copy("/w/.ENV.local", saved)
		if got, err := godotenv.Unmarshal(copied); err != nil || !maps.Equal(got, want) || strings.Contains(copied, "CANARY") {
			t.Errorf("%v in:\n%s", err, copied)
		}
	}
}

func TestJSONKeepsItsStructure(t *testing.T) {
	copied := Copy("a.json", `{"port":80,"on":true,"host":"db.example","password":"CANARY","pin_secret":987654,"secrets":{"a":["CANARY"]},"after":"plain","`+fakeToken+`":1}`)
	var got struct {
		Port    int                 `json:"port"`
		On      bool                `json:"on"`
		Host    string              `json:"host"`
		After   string              `json:"after"`
		Secrets map[string][]string `json:"secrets"`
	}
	err := json.Unmarshal([]byte(copied), &got)
	kept := got.Port == 80 && got.On && got.Host == "db.example" && got.After == "plain" && len(got.Secrets["a"]) == 1
	if err != nil || !kept || strings.Contains(copied, "CANARY") || strings.Contains(copied, "987654") {
		t.Errorf("%v in:\n%s", err, copied)
	}
}

func TestWhatIsNotUnderstoodIsLeftOut(t *testing.T) {
	for name, text := range map[string]string{
		"key.pem": "PLAIN=CANARY", "a.json": `{"a":"CANARY"`, ".env": "A=CANARY\n" + strings.Repeat("\n", MaxSize), "utf16.env": "\xff\xfeA\x00=\x00CANARY",
	} {
		if copied := Copy(name, text); strings.Contains(copied, "CANARY") {
			t.Errorf("%s: %q", name, copied)
		}
	}
}

func TestGitConfigLosesItsTokensAlone(t *testing.T) {
	for _, text := range []string{
		"[remote \"origin\"]\n\turl = https://user:CANARY@git.example/a.git\n",
		"[remote \"origin\"]\r\n\turl = \"https://" + fakeToken + "@git.example/a\"\r\n",
		"[url \"https://x:CANARY@git.example/\"]\ninsteadOf = a:\n",
		"[http \"https://git.example/?a=b\"] extraHeader = AUTHORIZATION: basic \\\nCANARY\n",
		"[credential]\nhelper = \"!f() { echo password=CANARY; }; f\"\n",
		"[sendemail]\nsmtpPass = CANARY\n[github]\ntoken=CANARY\n",
		"[core]\n# url = https://a:CANARY@git.example\n#token = CANARY\n",
	} {
		text += "[user]\nname = kept\n"
		copied := GitConfig(text)
		before, after := gitconfig.Parse(text), gitconfig.Parse(copied)
		if strings.Contains(copied, "CANARY") || len(after) != len(before) || after[len(after)-1].Value != "kept" {
			t.Errorf("%q became %q", text, copied)
		}
	}
	// Masking slows every open, so these must not count.
	harmless := "[remote \"a\"]\nurl = https://alice-smith@git.example/a\nurl = ssh://git@git.example:22/a\nurl = git@git.example:a/b\n" +
		"url = https://alice%40mail.example@git.example/a\n[core]\naskPass = /bin/ask\n[user]\nsigningKey = 8Kq2Zx71mVb40LsT\n" +
		"[branch \"token\"]\nmerge = refs/heads/password=1\n[http]\nextraHeader =\n[credential]\nhelper = \"!echo password=$T\"\n"
	if copied := GitConfig(harmless); copied != harmless {
		t.Errorf("got %q", copied)
	}
}

func FuzzCopy(f *testing.F) {
	f.Add(".env", "A='b\\'\nexport B: c\\\n")
	f.Add("a.json", `[{"a":[1,{"b":null}]},"c"] 2`)
	f.Fuzz(func(t *testing.T, name, text string) {
		if copied := Copy(name, text) + GitConfig(text); len(copied) > 100+len(text)*(len(text)+100) {
			t.Errorf("%q became %q", text, copied)
		}
	})
}
