version: "2"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [shardfs]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, misspell, nolintlint, revive, unconvert, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      # These release what was only read.
      - linters: [errcheck]
        text: 'Error return value of `unix\.(Close|Munmap)` is not checked'
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
    # Imports go one way: cmd, then fs, then index and cache, which do not know each other.
    depguard:
      rules:
        index:
          files: ["${base-path}/index/**"]
          deny:
            - {pkg: shardfs/cache, desc: index and cache do not know each other}
            - {pkg: shardfs/fs, desc: fs imports index}
            - {pkg: shardfs/cmd, desc: cmd is the top layer}
        cache:
          files: ["${base-path}/cache/**"]
          deny:
            - {pkg: shardfs/index, desc: index and cache do not know each other}
            - {pkg: shardfs/fs, desc: fs imports cache}
            - {pkg: shardfs/cmd, desc: cmd is the top layer}
        fs:
          files: ["${base-path}/fs/**"]
          deny:
            - {pkg: shardfs/cmd, desc: cmd is the top layer}
        fuse:
          files: ["$all", "!**/fs/internal/frontend/fuse/**"]
          deny:
            - {pkg: github.com/hanwen/go-fuse, desc: only the FUSE front end speaks FUSE}
