package rest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

var secretKeys = []string{"username", "password", "apiKey", "token", "ca.crt", "tls.crt", "tls.key"}

// Credentials say who we are and whom we trust. The zero value is anonymous and trusts the system's CAs.
type Credentials struct {
	// scheme and proof make the Authorization header.
	scheme, proof      string
	username, password string
	tls                *tls.Config
}

// ParseSecret reads a Secret's data. Its errors quote no value.
func ParseSecret(secret map[string][]byte) (Credentials, error) {
	values, err := knownValues(secret)
	if err != nil {
		return Credentials{}, err
	}
	c := Credentials{username: values["username"], password: values["password"]}
	if (c.username == "") != (c.password == "") {
		return Credentials{}, errors.New("username and password must be set together")
	}
	var basic string
	if c.username != "" {
		basic = base64.StdEncoding.EncodeToString([]byte(c.username + ":" + c.password))
	}
	apiKey := strings.TrimSpace(values["apiKey"])
	if strings.Contains(apiKey, ":") { // ID:KEY, which the header wants encoded.
		apiKey = base64.StdEncoding.EncodeToString([]byte(apiKey))
	}
	for scheme, proof := range map[string]string{"Basic": basic, "ApiKey": apiKey, "Bearer": strings.TrimSpace(values["token"])} {
		if proof == "" {
			continue
		}
		if c.scheme != "" {
			return Credentials{}, errors.New("only one of password, apiKey and token may be set")
		}
		c.scheme, c.proof = scheme, proof
	}
	if strings.ContainsFunc(c.proof, unicode.IsControl) {
		return Credentials{}, errors.New("apiKey and token must be one line")
	}
	c.tls, err = parseTLS(values["ca.crt"], values["tls.crt"], values["tls.key"])
	return c, err
}

// knownValues forgives a key's case, dashes and underscores, and what an editor adds around a value.
func knownValues(secret map[string][]byte) (map[string]string, error) {
	values := map[string]string{}
	for key, raw := range secret {
		key = strings.NewReplacer("-", "", "_", "").Replace(key)
		i := slices.IndexFunc(secretKeys, func(known string) bool { return strings.EqualFold(known, key) })
		value := strings.TrimRight(strings.TrimPrefix(string(raw), "\ufeff"), "\r\n")
		if i < 0 || value == "" {
			continue
		}
		if earlier, ok := values[secretKeys[i]]; ok && earlier != value {
			return nil, fmt.Errorf("%s is set twice, in different spellings", secretKeys[i])
		}
		values[secretKeys[i]] = value
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("none of the keys %s is set", strings.Join(secretKeys, ", "))
	}
	return values, nil
}

func parseTLS(ca, certificate, key string) (*tls.Config, error) {
	config := &tls.Config{}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("ca.crt holds no PEM certificate")
		}
	}
	if certificate != "" || key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, errors.New("tls.crt and tls.key must be a PEM certificate and its unencrypted key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
