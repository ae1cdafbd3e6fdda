package console

import "strings"

// The library's messages name a setting by its Go name in brackets, since a program that
// uses the library has no flags. flagNames gives the flag for each. The first match wins.
var flagNames = []string{
	"[Config.Anonymous]", "--no-sign-request",
	"[Config.CacheDir]", "--cache-dir",
	"[Config.ClassNames]", "--class-names",
	"[PackConfig.ClassNames]", "--class-names",
	"[Config.DiskSize]", "--cache-size",
	"[Config.Headers]", "--header",
	"[Config.Indexes]", "--index",
	"[Config.Label] and [Config.LastDot]", "--label and --key-dot",
	"[Config.Label]", "--label",
	"[Config.LastDot]", "--key-dot last",
	"[Config.Main]", "--main",
	"[Config.Memory]", "--memory",
	"[Config.Nested]", "--nested",
	"[Config.Path]", "--read-path",
	"[Config.RequesterPays]", "--requester-pays",
	"[Config.Timeout]", "--io-timeout",
	"[MountConfig.AllowOther]", "--allow-other",
	"[MountConfig.DropUnlabelled]", "--drop-unlabelled",
	"[MountConfig.View]", "--view",
	"[MountConfig.FileLists]", "--file-list",
	"[MountConfig.Preload]", "--preload",
	"[MountConfig.ScanOnDemand]", "--scan on-demand",
	"[MountConfig.ShuffleWindow]", "--shuffle-window",
	"[MountConfig.UID]", "--uid",
	"[PackConfig.DropUnlabelled]", "--drop-unlabelled",
	"[PackConfig.Exact]", "--exact",
	"[PackConfig.Force]", "--force",
	"[PackConfig.KeyDot]", "--key-dot",
	"[PackConfig.Label]", "--label",
	"[PackConfig.MaxCount]", "--max-count",
	"[PackConfig.MaxSize]", "--max-size",
	"[UnmountLazily]", "--lazy",
	"[WriteIndex.output]", "--output",
	"[WriteIndexPart]", "--part",
}

var flagNamer = strings.NewReplacer(flagNames...)

// ForUser turns a message of the library into one of the command. It names flags in place
// of Go's settings, and holds no secret of a URL.
func ForUser(message string) string { return WithoutSecrets(flagNamer.Replace(message)) }
