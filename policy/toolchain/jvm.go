package toolchain

import (
	"cmp"
	"path"
	"strings"
)

// mavenProfile gives Maven before 3.9, which has no chained repositories, the
// user's artifacts as a remote repository. REPOSITORY stands for its elements.
const mavenProfile = `<profile><id>sbx</id>
<repositories><repository>REPOSITORY</repository></repositories>
<pluginRepositories><pluginRepository>REPOSITORY</pluginRepository></pluginRepositories>
</profile>`

const mavenRepository = `<id>sbx-downloaded</id><url>URL</url><releases><checksumPolicy>ignore</checksumPolicy></releases>` +
	`<snapshots><checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy></snapshots>`

// mavenSettings adds that profile to settings, as package toolconfig writes them.
func mavenSettings(settings, url string) string {
	profile := strings.ReplaceAll(mavenProfile, "REPOSITORY", strings.Replace(mavenRepository, "URL", url, 1))
	for _, add := range [][2]string{{"profiles", profile}, {"activeProfiles", "<activeProfile>sbx</activeProfile>"}} {
		start, end := "<"+add[0]+">", "</"+add[0]+">"
		if !strings.Contains(settings, start) {
			settings = strings.Replace(settings, "</settings>", start+end+"</settings>", 1)
		}
		settings = strings.Replace(settings, start, start+add[1], 1)
	}
	return strings.ReplaceAll(settings, "</mirrorOf>", ",!sbx-downloaded</mirrorOf>")
}

func mavenDownloads(pl *planner) string {
	return cmp.Or(pl.movedBySettings("maven/settings.xml:settings:localRepository"), cmp.Or(pl.env.Get("MAVEN_USER_HOME"), pl.inHome(".m2"))+"/repository")
}

// adjustMaven moves Maven's idea of the home directory, which is where it looks for settings.xml.
func adjustMaven(t *toolSetup) {
	options, local, downloaded := "", t.own+"/repository", mavenDownloads(t.planner)
	// Maven's script splits its options at blanks.
	if strings.ContainsAny(t.own+downloaded, " \t\n*?[") {
		return
	}
	if t.user.IsDir() {
		settings, copied := t.copies.Text("maven/settings.xml")
		if at := t.Follow(t.user.Path + "/settings.xml"); copied || !at.IsFile() || !t.policy.MayRead(at.Path) {
			options = " -Duser.home=" + path.Dir(t.own)
			// The home directory has moved for Maven alone.
			settings = strings.ReplaceAll(cmp.Or(settings, "<settings></settings>"), "${user.home}", "${env.HOME}")
			if url, plain := fileURL(downloaded); plain {
				settings = mavenSettings(settings, url)
			}
			t.place(SeedFile{Path: t.dir + "/settings.xml", Text: marked("settings.xml", settings)})
		}
		// Artifacts are recorded with their source, which would be the user's own repository.
		options += " -Daether.enhancedLocalRepository.trackingFilename=_sbx.repositories"
		if t.policy.Cache == "" && !t.mayDownload() {
			local = downloaded
		} else {
			options += " -Dmaven.repo.local.tail=" + downloaded + " -Daether.offline.protocols=file"
		}
	}
	t.set("MAVEN_OPTS", options+" -Dmaven.repo.local="+local)
}

func adjustGradle(t *toolSetup) {
	const daemon = "org.gradle.daemon"
	// A daemon would end with the run.
	if t.copies.Value("gradle/gradle.properties", daemon) == "" && !strings.Contains(t.env.Get("GRADLE_OPTS"), daemon) {
		t.set("GRADLE_OPTS", " -D"+daemon+"=false")
	}
	if !t.user.IsDir() {
		return
	}
	if t.env.Get("GRADLE_RO_DEP_CACHE") == "" && t.Lstat(t.user.Path+"/caches/modules-2").IsDir() {
		t.set("GRADLE_RO_DEP_CACHE", t.user.Path+"/caches")
	}
	t.placeSettings("gradle.properties", "gradle/gradle.properties", t.user.Path+"/gradle.properties")
}
