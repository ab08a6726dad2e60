// Command image packs compiled tidegate programs into a multi-architecture container image. It writes an OCI archive,
// and pushes the image if it is given a repository. make image runs it.
//
//	go run ./deploy/image -version v1.2.3 -archive image.tar [-repository HOST/NAME] linux/amd64=PROGRAM ...
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
)

// validTag is the OCI distribution specification's rule.
var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	version := flags.String("version", "", "the image's tag")
	archive := flags.String("archive", "", "the file to write")
	repository := flags.String("repository", "", "where to push the image, as HOST/NAME")
	onlyCheck := flags.Bool("check", false, "only check the other flags, so that a slip shows before the programs are compiled")
	_ = flags.Parse(args) // It exits on an error.
	if !validTag.MatchString(*version) {
		return fmt.Errorf("the version %q cannot be an image's tag: set VERSION to at most 128 letters, digits, '_', '.' and '-', not beginning with '.' or '-'", *version)
	}
	if *archive == "" {
		return errors.New("name the file to write with -archive")
	}
	destination, err := parseDestination(*repository)
	if err != nil || *onlyCheck {
		return err
	}
	programs, err := parsePrograms(flags.Args())
	if err != nil {
		return err
	}

	index, err := buildIndex(*version, programs)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return fmt.Errorf("compute the image's digest: %w", err)
	}
	if err := writeArchive(*archive, *version, index); err != nil {
		return fmt.Errorf("write %s: %w", *archive, err)
	}
	fmt.Fprintln(out, *archive, digest)
	if destination == nil {
		fmt.Fprintln(out, "not pushed: to push it, run make image REPOSITORY=HOST/NAME")
		return nil
	}
	if err := destination.push(*version, index); err != nil {
		return err
	}
	fmt.Fprintf(out, "pushed %s:%s@%s\n", *repository, *version, digest)
	return nil
}
