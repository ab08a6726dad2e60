package webhook

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	day      = 24 * time.Hour
	lifetime = 365 * day
	// renewal is how long before its end a certificate gets a successor.
	renewal = 120 * day
	// backdating allows for clocks that differ.
	backdating = time.Hour
	// notice is how long the API servers have to learn of a new CA before a certificate of it is served.
	notice = 10 * time.Minute
	// mostCAs bounds the bundle when names change again and again.
	mostCAs = 4

	bundleKey, nextCertKey, nextKeyKey = "ca.crt", "next.crt", "next.key"
)

// keyring is the content of the Secret. Each certificate has a CA of its own, whose key signs once and is never stored.
type keyring struct {
	serving, next keyPair
	// bundle holds the CAs to trust, oldest first.
	bundle []byte
}

// keyPair is a certificate and its key, in PEM.
type keyPair struct{ cert, key []byte }

func keyringOf(secret *corev1.Secret) keyring {
	return keyring{
		serving: keyPair{secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]},
		next:    keyPair{secret.Data[nextCertKey], secret.Data[nextKeyKey]},
		bundle:  secret.Data[bundleKey],
	}
}

func (k keyring) data() map[string][]byte {
	data := map[string][]byte{corev1.TLSCertKey: k.serving.cert, corev1.TLSPrivateKeyKey: k.serving.key, bundleKey: k.bundle}
	if len(k.next.cert) > 0 {
		data[nextCertKey], data[nextKeyKey] = k.next.cert, k.next.key
	}
	return data
}

// renewed returns the keyring as it should be now. published says that the configuration already holds its bundle.
func (k keyring) renewed(now time.Time, names []string, published bool) (keyring, error) {
	serving, next := k.serving.leaf(k.bundle, now, names), k.next.leaf(k.bundle, now, names)
	var err error
	switch {
	case next != nil && (serving == nil || published && now.After(next.NotBefore.Add(backdating+notice))):
		k.serving, k.next = k.next, keyPair{}
	case serving == nil:
		// Nothing works at present, so there is nothing to wait for.
		k.next = keyPair{}
		k.serving, k.bundle, err = issue(now, names, k.bundle)
	case next == nil && now.After(serving.NotAfter.Add(-renewal)):
		k.next, k.bundle, err = issue(now, names, k.bundle)
	default:
		k.bundle, err = cert.EncodeCertificates(unexpired(k.bundle, now)...)
	}
	if err != nil {
		return keyring{}, fmt.Errorf("issue a certificate for %q: %w", names, err)
	}
	return k, nil
}

// leaf returns the pair's certificate if an API server that trusts the bundle would accept it under every name.
func (p keyPair) leaf(bundle []byte, now time.Time, names []string) *x509.Certificate {
	pair, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AppendCertsFromPEM(bundle)
	// A worker whose clock is far behind must not keep replacing the certificates of one whose clock is right.
	if now.Before(pair.Leaf.NotBefore) {
		options.CurrentTime = pair.Leaf.NotBefore
	}
	for _, name := range names {
		options.DNSName = name
		if _, err := pair.Leaf.Verify(options); err != nil {
			return nil
		}
	}
	return pair.Leaf
}

func unexpired(bundle []byte, now time.Time) []*x509.Certificate {
	cas, _ := cert.ParseCertsPEM(bundle) // A bundle that does not parse has none.
	return slices.DeleteFunc(cas, func(ca *x509.Certificate) bool { return now.After(ca.NotAfter) })
}

// issue makes a certificate, and returns it with a bundle that has its CA too.
func issue(now time.Time, names []string, bundle []byte) (keyPair, []byte, error) {
	ca, caKey, err := sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "tidegate webhook CA " + now.UTC().Format(time.RFC3339)},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, now, nil, nil)
	if err != nil {
		return keyPair{}, nil, err
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "tidegate webhook"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	leaf, key, err := sign(template, now, ca, caKey)
	if err != nil {
		return keyPair{}, nil, err
	}
	cas := append(unexpired(bundle, now), ca)
	bundle, bundleErr := cert.EncodeCertificates(cas[max(0, len(cas)-mostCAs):]...)
	certPEM, certErr := cert.EncodeCertificates(leaf)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{certPEM, keyPEM}, bundle, errors.Join(bundleErr, certErr, keyErr)
}

// sign gives a template a new key. Without a CA it signs itself.
func sign(template *x509.Certificate, now time.Time, ca *x509.Certificate, caKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if ca == nil {
		ca, caKey = template, key
	}
	template.NotBefore, template.NotAfter = now.Add(-backdating), now.Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	if err != nil {
		return nil, nil, err
	}
	signed, err := x509.ParseCertificate(der)
	return signed, key, err
}
