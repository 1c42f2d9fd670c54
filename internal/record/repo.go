package record

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
)

// A Repo is a checkout, with its code as it was when it was opened. It is safe for concurrent use.
// One that only loads records needs no more than its Root.
type Repo struct {
	Root string

	files   []string // those that are code, in a fixed order
	digests map[string][]byte
	commit  string
	edited  []string // the code that differs from the commit's

	mu     sync.Mutex
	hashes map[string]string // by paths
}

// Open reads the code under the repository's root. It works without git, but every stamp is then of uncommitted code.
func Open(root string) (*Repo, error) {
	repo := &Repo{Root: root, digests: map[string][]byte{}, hashes: map[string]string{}}
	tree := os.DirFS(root)
	if _, err := fs.Stat(tree, "go.mod"); err != nil {
		return nil, fmt.Errorf("%q is not the repository's root: %w", root, err)
	}
	err := fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (file == "out" || file != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case entry.IsDir() || !isCode(file):
			return nil
		}
		text, err := fs.ReadFile(tree, file)
		repo.files = append(repo.files, file)
		repo.digests[file] = digest(file, text)
		return err
	})
	if err != nil {
		return nil, err
	}
	repo.askGit()
	return repo, nil
}

// askGit notes the commit and what differs from it, or nothing if git cannot tell.
func (repo *Repo) askGit() {
	var answers []string
	for _, command := range []string{"rev-parse --short HEAD", "diff HEAD --name-only --no-renames --relative -z", "ls-files --others -z"} {
		git := exec.Command("git", strings.Fields(command)...)
		git.Dir = repo.Root
		answer, err := git.Output()
		if err != nil {
			return
		}
		answers = append(answers, string(answer))
	}
	repo.commit = strings.TrimSpace(answers[0])
	repo.edited = slices.DeleteFunc(strings.Split(answers[1]+answers[2], "\x00"), func(file string) bool { return !isCode(file) })
}

// InHistory reports whether a commit is the checkout's, or one before it.
func (repo *Repo) InHistory(commit string) bool {
	return exec.Command("git", "-C", repo.Root, "merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD").Run() == nil
}

// hash covers the names and the code of the files at the paths.
func (repo *Repo) hash(paths Paths) string {
	repo.mu.Lock()
	defer repo.mu.Unlock()
	key := strings.Join(paths, "\x00")
	if repo.hashes[key] == "" {
		sum := sha256.New()
		for _, file := range repo.files {
			if paths.cover(file) {
				fmt.Fprintf(sum, "%q %x\n", file, repo.digests[file])
			}
		}
		repo.hashes[key] = fmt.Sprintf("%.6x", sum.Sum(nil))
	}
	return repo.hashes[key]
}

// Paths chooses files by patterns of [path.Match], from the repository's root. A directory stands for all that is under it.
// A pattern that begins with "!" leaves out what it matches, by its path or by a file's own name, as "!*_test.go" does.
type Paths []string

func (paths Paths) cover(file string) (covered bool) {
	for _, pattern := range paths {
		pattern, leftOut := strings.CutPrefix(pattern, "!")
		if leftOut && (matches(pattern, file) || matches(pattern, path.Base(file))) {
			return false
		}
		covered = covered || !leftOut && matches(pattern, file)
	}
	return covered
}

// unused finds a pattern that adds no file. It is misspelt, and would hide changes.
func (paths Paths) unused(files []string) (pattern string, found bool) {
	for _, pattern := range paths {
		adds := func(file string) bool { return matches(pattern, file) && paths.cover(file) }
		if !strings.HasPrefix(pattern, "!") && !slices.ContainsFunc(files, adds) {
			return pattern, true
		}
	}
	return "", false
}

func matches(pattern, file string) bool {
	if !strings.ContainsAny(pattern, "*?[") { // most patterns, and many times quicker
		rest, found := strings.CutPrefix(file, pattern)
		return found && (rest == "" || rest[0] == '/')
	}
	for ; file != "."; file = path.Dir(file) {
		if matched, _ := path.Match(pattern, file); matched {
			return true
		}
	}
	return false
}
