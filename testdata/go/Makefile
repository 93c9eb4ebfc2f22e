test:
	go build -buildvcs=false -o build/words .
	echo one two three | ./build/words
	go test ./...

clean:
	rm -rf build

.PHONY: test clean
