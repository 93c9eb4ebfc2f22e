#include "words.h"

#include <ctype.h>

int count_words(const char *text) {
	int count = 0;
	for (int inside = 0; *text; text++) {
		int letter = !isspace((unsigned char)*text);
		count += letter && !inside;
		inside = letter;
	}
	return count;
}
