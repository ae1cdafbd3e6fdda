package node

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"shardfs/cmd/internal/atomicfile"
)

// A claim says that a target uses a mount, or is waiting for it. A later release must be able to read it.
type claim struct {
	Target string `json:"target"`
	Volume string `json:"volume"` // a digest of the volume's ID and attributes
	Mount  string `json:"mount"`
}

// A ledger holds the claims, each in a file of its own. It holds no secret.
type ledger struct {
	dir  string
	salt []byte

	mu     sync.Mutex
	claims map[string]claim // by target
}

func openLedger(stateDir string) (*ledger, error) {
	l := &ledger{dir: filepath.Join(stateDir, "claims"), claims: map[string]claim{}}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	var err error
	l.salt, err = loadSalt(filepath.Join(stateDir, "salt"))
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := l.load(filepath.Join(l.dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func loadSalt(path string) ([]byte, error) {
	salt, err := os.ReadFile(path)
	if len(salt) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return salt, err
	}
	salt = []byte(rand.Text())
	return salt, atomicfile.Write(path, salt)
}

func (l *ledger) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// A kill can leave a part of a claim. A power cut can leave an empty one, and also ends every mount.
	if filepath.Ext(path) != ".json" || len(data) == 0 {
		return os.Remove(path)
	}
	var c claim
	if err := json.Unmarshal(data, &c); err != nil {
		return fmt.Errorf("%s is damaged; drain the node and remove it: %w", path, err)
	}
	l.claims[c.Target] = c
	return nil
}

// digest names a value. It is salted, because pods see the name of their mount, and could otherwise test guesses at its secret.
func (l *ledger) digest(value any) string {
	hash := hmac.New(sha256.New, l.salt)
	_ = json.NewEncoder(hash).Encode(value) // strings, and lists and maps of them, always encode
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func (l *ledger) path(target string) string {
	return filepath.Join(l.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(target))))
}

func (l *ledger) add(c claim) error {
	data, _ := json.Marshal(c) // strings always encode
	if err := atomicfile.Write(l.path(c.Target), data); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claims[c.Target] = c
	return nil
}

func (l *ledger) remove(target string) error {
	if err := os.RemoveAll(l.path(target)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.claims, target)
	return nil
}

func (l *ledger) find(target string) (claim, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, isThere := l.claims[target]
	return c, isThere
}

func (l *ledger) all() []claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.claims))
}

func (l *ledger) isClaimed(mount string) bool {
	return slices.ContainsFunc(l.all(), func(c claim) bool { return c.Mount == mount })
}
