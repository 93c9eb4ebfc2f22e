#include "words.h"

#include <stdio.h>

int main(void) {
	const struct {
		const char *text;
		int want;
	} cases[] = {{"", 0}, {"one", 1}, {" two\twords\n", 2}};
	const int total = sizeof cases / sizeof *cases;
	for (int i = 0; i < total; i++) {
		int got = count_words(cases[i].text);
		if (got != cases[i].want) {
			printf("FAIL: \"%s\" has %d words, want %d\n", cases[i].text, got, cases[i].want);
			return 1;
		}
	}
	printf("ok: %d tests passed\n", total);
	return 0;
}
