package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func manCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "man", Short: "Print the manual page", Hidden: true, Args: needs(0, 0, "no arguments")}
	cmd.RunE = action(func(context.Context, []string) error {
		_, err := fmt.Print(manPage(cmd.Root()))
		return err
	})
	return cmd
}

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "\n\n", "\n.PP\n\\&", "\n", "\n\\&")

const manEnd = `.SH MOUNT HELPER
.B mount \-t shardfs
and lines in
.I /etc/fstab
take the flags of
.B mount
as options, such as
.BR allow_other,memory=4G .
.SH SYSTEMD
.B shardfs@NAME.service
reads SHARDS, MOUNTPOINT and any SHARDFS_ variables from
.IR /etc/shardfs/NAME.conf .
.SH EXIT STATUS
0 for success, 1 for failure and 2 for wrong usage.
.SH SEE ALSO
.BR fusermount3 (1),
.BR tar (1),
and the pages in share/doc/shardfs.
`

func manPage(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH SHARDFS 1 \"\" \"shardfs %s\"\n.nh\n.ad l\n.SH NAME\nshardfs \\- %s\n"+
		".SH SYNOPSIS\n.B shardfs\nCOMMAND [flags] ARGUMENTS...\n.SH COMMANDS\n",
		roff.Replace(root.Version), strings.ToLower(root.Short))
	var describe func(*cobra.Command)
	describe = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			if !sub.IsAvailableCommand() || sub.Name() == "completion" {
				continue
			}
			text := sub.Long
			if text == "" {
				text = sub.Short + "."
			}
			fmt.Fprintf(&page, ".SS %s %s\n%s\n", cmd.CommandPath(), roff.Replace(sub.Use), roff.Replace(text))
			sub.LocalFlags().VisitAll(func(f *pflag.Flag) {
				kind, usage := pflag.UnquoteUsage(f)
				isZero := slices.Contains([]string{"", "false", "0", "[]"}, f.DefValue)
				dependsOnMachine := f.Name == "cache-dir" || f.Name == "memory"
				if !isZero && !dependsOnMachine {
					usage += " (default " + f.DefValue + ")"
				}
				if !f.Hidden {
					fmt.Fprintf(&page, ".TP\n\\fB%s\\fR %s\n\\&%s\n",
						roff.Replace("--"+f.Name), roff.Replace(kind), roff.Replace(usage))
				}
			})
			if sub.Example != "" {
				fmt.Fprintf(&page, ".PP\n.nf\n%s\n.fi\n", roff.Replace(sub.Example))
			}
			describe(sub)
		}
	}
	describe(root)
	return page.String() + manEnd
}
