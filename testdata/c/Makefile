CFLAGS ?= -O2 -Wall

test: build/words_test
	./build/words_test

build/words_test: words.c words_test.c words.h
	mkdir -p build
	$(CC) $(CFLAGS) -o $@ words.c words_test.c

clean:
	rm -rf build

.PHONY: test clean
