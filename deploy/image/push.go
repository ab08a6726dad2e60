package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// destination is a repository, with the login for it.
type destination struct {
	repository name.Repository
	login      remote.Option
}

// parseDestination returns nil if no repository is given.
func parseDestination(text string) (*destination, error) {
	if text == "" {
		return nil, nil
	}
	repository, err := parseRepository(text)
	if err != nil {
		return nil, err
	}
	login, err := credentials()
	if err != nil {
		return nil, err
	}
	return &destination{repository, login}, nil
}

func (d *destination) push(tag string, index v1.ImageIndex) error {
	err := remote.WriteIndex(d.repository.Tag(tag), index, d.login)
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("push to %s: %w; set REGISTRY_USER and REGISTRY_PASSWORD to an account that may push there", d.repository, err)
	}
	if err != nil {
		return fmt.Errorf("push to %s: %w", d.repository, err)
	}
	return nil
}

// parseRepository wants the registry spelt out, so that a slip does not publish the image on Docker Hub.
func parseRepository(text string) (name.Repository, error) {
	const form = "give REPOSITORY as HOST/NAME, with no scheme and no tag; the tag is VERSION"
	if strings.Contains(text, "://") || !strings.Contains(text, "/") {
		return name.Repository{}, fmt.Errorf("%q is not a repository: %s", text, form)
	}
	repository, err := name.NewRepository(text, name.StrictValidation)
	if err != nil {
		return name.Repository{}, fmt.Errorf("%q is not a repository (%w): %s", text, err, form)
	}
	return repository, nil
}

// credentials are those of the environment, or else those that a login with Docker or Podman has stored.
func credentials() (remote.Option, error) {
	account := authn.Basic{Username: os.Getenv("REGISTRY_USER"), Password: os.Getenv("REGISTRY_PASSWORD")}
	switch {
	case account == authn.Basic{}:
		return remote.WithAuthFromKeychain(authn.DefaultKeychain), nil
	case account.Username == "":
		return nil, errors.New("REGISTRY_PASSWORD is set, but REGISTRY_USER is empty")
	case account.Password == "":
		return nil, errors.New("REGISTRY_USER is set, but REGISTRY_PASSWORD is empty")
	}
	return remote.WithAuth(&account), nil
}
