package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestMain(m *testing.M) {
	if os.Args[0] == KeeperName {
		// Not os.Exit, at which the race detector waits for a second.
		syscall.Exit(Keep(os.Args[1:]))
	}
	if err := Adopt(); err != nil {
		panic(err)
	}
	SetDefaultEventuallyTimeout(time.Minute)
	os.Exit(m.Run())
}

// family makes a program with a child in its own process group, one in another session, and an orphan.
const family = `
sleep 600 & a=$!
setsid sleep 600 & b=$!
c=$(setsid sleep 600 >/dev/null & echo $!)
announce() { echo $PPID $$ $a $b $c > "$DIR/new"; mv "$DIR/new" "$DIR/pids"; }
`

type started struct {
	*Child
	*WithT
	dir    string
	keeper int
	pids   []int
}

func start(t *testing.T, script string) *started {
	s := &started{WithT: NewWithT(t), dir: t.TempDir()}
	var err error
	s.Child, err = Start("/bin/sh", []string{"sh", "-c", family + script}, append(os.Environ(), "DIR="+s.dir))
	s.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(s.Kill)
	s.Eventually(s.file("pids")).ShouldNot(BeEmpty())
	for field := range strings.FieldsSeq(s.file("pids")()) {
		pid, _ := strconv.Atoi(field)
		s.pids = append(s.pids, pid)
	}
	s.Expect(s.pids).To(And(HaveLen(5), HaveEach(BeNumerically(">", 1))))
	s.keeper = s.pids[0]
	return s
}

func (s *started) file(name string) func() string {
	return func() string {
		text, _ := os.ReadFile(filepath.Join(s.dir, name))
		return string(text)
	}
}

func running(pid int) bool { return syscall.Kill(pid, 0) == nil }

// expectGone checks that nothing is left at the moment when the status comes.
func (s *started) expectGone(status int) {
	s.THelper()
	s.Eventually(s.Gone()).Should(Receive(Equal(status)))
	for _, pid := range s.pids {
		s.Expect(fmt.Sprint("/proc/", pid)).NotTo(BeAnExistingFile())
	}
}

func TestKillReachesEveryDescendant(t *testing.T) {
	s := start(t, `announce; wait`)
	s.Kill()
	s.expectGone(137)
}

func TestKillOutrunsAProgramThatKeepsForking(t *testing.T) {
	s := start(t, `announce; for i in $(seq 200); do setsid sleep 600 & done; wait`)
	s.Kill()
	s.expectGone(137)
	s.Expect(children()).To(BeEmpty())
}

func TestNothingOutlivesAProgramThatEnds(t *testing.T) {
	start(t, `announce; exit 42`).expectGone(42)
}

func TestNothingOutlivesItsKeeper(t *testing.T) {
	s := start(t, `announce; wait`)
	s.Expect(syscall.Kill(s.keeper, syscall.SIGKILL)).To(Succeed())
	s.expectGone(137)
}

func TestTheGroupMayDrainAfterItsWrapperHasDied(t *testing.T) {
	s := start(t, `(trap 'until [ -e "$DIR/drained" ]; do sleep 0.02; done; echo yes > "$DIR/clean"; exit' TERM
		announce; while :; do sleep 0.02; done) 2>/dev/null & wait`)
	s.Terminate()
	s.Eventually(running).WithArguments(s.pids[1]).Should(BeFalse())
	s.Consistently(s.Gone()).ShouldNot(Receive())
	s.Expect(os.WriteFile(filepath.Join(s.dir, "drained"), nil, 0o600)).To(Succeed())
	s.expectGone(143)
	s.Expect(s.file("clean")()).To(Equal("yes\n"))
}

func TestASignalGoesToTheProgramAlone(t *testing.T) {
	s := start(t, `trap 'echo hup > "$DIR/got"' HUP; announce; while :; do sleep 0.02; done`)
	s.Signal(syscall.SIGHUP)
	s.Eventually(s.file("got")).Should(Equal("hup\n"))
	s.Consistently(running).WithArguments(s.pids[2]).Should(BeTrue())
	s.Expect(syscall.Kill(s.pids[1], syscall.SIGSTOP)).To(Succeed())
	s.Terminate()
	s.expectGone(143)
}

func TestTheProgramInheritsNoPipe(t *testing.T) {
	start(t, `announce; [ ! -e /proc/self/fd/3 ] && [ ! -e /proc/self/fd/4 ]`).expectGone(0)
}

func TestAProgramThatCannotRun(t *testing.T) {
	g := NewWithT(t)
	for path, status := range map[string]int{filepath.Join(t.TempDir(), "missing"): StatusNotFound, t.TempDir(): StatusCannotRun} {
		c, err := Start(path, []string{path}, nil)
		g.Expect(err).NotTo(HaveOccurred())
		g.Eventually(c.Gone()).Should(Receive(Equal(status)))
	}
}

func TestOrphansAreReapedAndNoStatusIsStolen(t *testing.T) {
	g := NewWithT(t)
	go ReapOrphans(t.Context())
	orphan, err := exec.Command("sh", "-c", "sleep 0.1 >/dev/null 2>&1 & printf $!").Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Eventually(func() string {
		g.Expect(exec.Command("sh", "-c", "exit 3").Run()).To(MatchError("exit status 3"))
		return "/proc/" + string(orphan)
	}).ShouldNot(BeAnExistingFile())
}

// A process can put anything into its name, which comes before its parent and group in /proc.
func FuzzAChildIsFoundUnderAnyName(f *testing.F) {
	f.Add("sleep")
	f.Add("a) Z 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		g, path := NewWithT(t), filepath.Join(t.TempDir(), "x"+name)
		if strings.Contains(name, "/") || os.Symlink("/bin/sh", path) != nil {
			t.Skip("no file can have this name")
		}
		shell := &exec.Cmd{Path: path, Args: []string{"sh"}}
		input, err := shell.StdinPipe()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(shell.Start()).To(Succeed())
		defer func() { _, _ = input.Close(), shell.Wait() }()
		g.Eventually(children).Should(ContainElement(And(
			HaveField("PID", shell.Process.Pid), HaveField("Comm", ("x" + name)[:min(15, 1+len(name))]),
			HaveField("PPID", os.Getpid()), HaveField("PGRP", syscall.Getpgrp()), HaveField("State", "S"))))
	})
}
