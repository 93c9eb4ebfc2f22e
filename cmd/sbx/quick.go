package main

import (
	"os"
	"reflect"
	"strings"
	"time"
)

// quickParse fills a subcommand's struct from flags in their plainest form, and
// reports whether it could. Building kong's grammar is a tenth of a start. All
// else is left to kong: help, every error, and each form or type not known here.
func quickParse(into any, args []string) bool {
	command := reflect.ValueOf(into).Elem()
	if workspace := command.FieldByName("Workspace"); workspace.IsValid() {
		workspace.SetString(os.Getenv("SBX_WORKSPACE"))
	}
	for len(args) > 0 {
		field, ok := command.Type().FieldByNameFunc(func(name string) bool { return args[0] == flagOf(name) })
		if !ok || !field.IsExported() || field.Tag.Get("name") != "" {
			return false
		}
		target := command.FieldByIndex(field.Index).Addr().Interface()
		if on, ok := target.(*bool); ok {
			*on, args = true, args[1:]
			continue
		}
		if len(args) < 2 || args[1] == "" || strings.HasPrefix(args[1], "-") || !quickSet(target, field.Tag, args[1]) {
			return false
		}
		args = args[2:]
	}
	return true
}

func quickSet(target any, tag reflect.StructTag, value string) bool {
	var err error
	switch target := target.(type) {
	case *string:
		*target = value
	case **string:
		*target = &value
	case *[]string:
		*target = append(*target, value)
		return tag.Get("sep") == "none"
	case *time.Duration:
		*target, err = time.ParseDuration(value)
	default:
		return false
	}
	return err == nil
}

// flagOf spells a field as its flag: AllowGit is --allow-git.
func flagOf(field string) string {
	if field == "Command" {
		return "-c"
	}
	flag := []byte{'-'}
	for i, c := range []byte(field) {
		if c < 'a' && (i == 0 || field[i-1] >= 'a') {
			flag = append(flag, '-')
		}
		flag = append(flag, c|0x20)
	}
	return string(flag)
}
