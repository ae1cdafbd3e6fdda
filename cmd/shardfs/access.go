package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"shardfs/cache"
	"shardfs/fs"
)

// addAccessFlags adds the flags that say how to reach remote shards.
func addAccessFlags(cmd *cobra.Command, cfg *fs.Config) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&cfg.Headers, "header", "H", nil,
		"send `'NAME: VALUE'` with HTTP requests, or those in @FILE, which is read again on a 401")
	flags.StringVar(&cfg.Endpoint, "endpoint-url", "", "`URL` of an S3 service other than AWS (default $AWS_ENDPOINT_URL)")
	flags.BoolVar(&cfg.Anonymous, "no-sign-request", false, "read a public bucket, container or repository without credentials")
	flags.BoolVar(&cfg.RequesterPays, "requester-pays", false, "accept the charges of a bucket in S3 or Google Cloud Storage")
	cfg.Timeout = cache.DefaultTimeout
	flags.Var(durationFlag{&cfg.Timeout, 100 * time.Millisecond}, "io-timeout", "how long a read waits out an outage")

	// A flag's own Set would not do: its error is printed with the value.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, header := range cfg.Headers {
			if err := fs.CheckHeader(header); err != nil {
				return fmt.Errorf("invalid --header: %w", err)
			}
		}
		return nil
	}
}
