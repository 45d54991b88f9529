package cli

import (
	"errors"
	"strconv"
	"time"
)

// seconds is a flag for a positive duration, in which a bare number means seconds.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return errors.New("want a positive time, such as 10s or 2m")
	}
	*s = seconds(duration)
	return nil
}

func (s *seconds) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (*seconds) Type() string { return "duration" }
