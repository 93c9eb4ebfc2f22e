package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes, written as 512M, 1.5G or 2GiB. Units are powers of 1024.
type Size uint64

// UnmarshalText reads a size. It wants a unit, since tools disagree on what a bare number counts.
func (s *Size) UnmarshalText(text []byte) error {
	upper := strings.ToUpper(string(text))
	unit := strings.TrimLeft(upper, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(upper, unit), 64)
	unit = strings.TrimSpace(unit)
	known := upper == "0"
	for power, letter := range []string{"B", "K", "M", "G", "T"} {
		spelledOut := unit == letter+"B" || unit == letter+"IB"
		if unit == letter || power > 0 && spelledOut {
			n, known = math.Ceil(math.Ldexp(n, 10*power)), true
		}
	}
	if err != nil || !known || n >= math.MaxInt64 {
		return fmt.Errorf("%.40q is not a size: write a number and a unit, such as 512M or 2G", text)
	}
	*s = Size(n)
	return nil
}
