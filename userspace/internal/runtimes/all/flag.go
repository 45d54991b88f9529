package all

import "strings"

// AddFlag declares --runtimes, for each command that takes stacks.
func AddFlag(flags interface {
	Func(name, usage string, set func(string) error)
}, names *[]string) {
	usage := "show the script frames of only these `NAMES`, of " + strings.Join(List.Optional(), ", ") + "; none gives native stacks"
	flags.Func("runtimes", usage, func(list string) error {
		*names = append(*names, strings.Split(list, ",")...)
		_, err := List.Only(*names)
		return err
	})
}
