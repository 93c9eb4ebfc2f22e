/* Returns how many words, parted by white space, text holds. */
int count_words(const char *text);
