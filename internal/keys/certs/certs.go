// Package certs makes and loads the certificates for mutual TLS. A folder holds
// ca.pem, cert.pem and key.pem, as for Docker's and BuildKit's own clients.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	authorityFile, certificateFile, keyFile = "ca.pem", "cert.pem", "key.pem"
	// validity is that of a host's or client's certificate.
	validity = 825 * 24 * time.Hour
)

// Load returns the settings for either end. Each shows its certificate, and demands one of the same authority.
func Load(dir string) (*tls.Config, error) {
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, certificateFile), filepath.Join(dir, keyFile))
	authorities := x509.NewCertPool()
	if err == nil {
		var data []byte
		data, err = os.ReadFile(filepath.Join(dir, authorityFile))
		if err == nil && !authorities.AppendCertsFromPEM(data) {
			err = errors.New(authorityFile + " holds no certificate")
		}
	}
	if err != nil {
		return nil, fault.Mistake(fmt.Errorf("TCP needs mutual TLS, and %s lacks its files: %w", dir, err),
			"make them with `ingot daemon certs`, and name their folder with --tls")
	}
	return &tls.Config{
		Certificates: []tls.Certificate{own}, RootCAs: authorities, ClientCAs: authorities,
		ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2"},
	}, nil
}

// Issue fills dir/NAME for a host that goes by those names, and returns the
// folders that it made. It makes dir/authority and dir/client where they are
// missing, and replaces nothing.
func Issue(dir string, names []string) (made []string, err error) {
	authorityDir := filepath.Join(dir, "authority")
	issue := func(folder string, template x509.Certificate, authority *tls.Certificate) error {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := write(folder, template, authority); err != nil {
			// The next try would take a half-filled folder for a whole one.
			_ = os.RemoveAll(folder)
			return fault.Writing(folder, err)
		}
		made = append(made, folder)
		return nil
	}
	if err := issue(authorityDir, x509.Certificate{
		Subject: pkix.Name{CommonName: "Ingot build hosts " + rand.Text()[:8]}, NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil); err != nil {
		return made, err
	}
	authority, err := tls.LoadX509KeyPair(filepath.Join(authorityDir, certificateFile),
		filepath.Join(authorityDir, keyFile))
	if err != nil {
		return made, err
	}
	leaf := func(name string, usage x509.ExtKeyUsage) x509.Certificate {
		return x509.Certificate{
			Subject:     pkix.Name{CommonName: name},
			NotAfter:    time.Now().Add(validity),
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{usage},
		}
	}
	host := leaf(names[0], x509.ExtKeyUsageServerAuth)
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			host.IPAddresses = append(host.IPAddresses, address)
		} else {
			host.DNSNames = append(host.DNSNames, name)
		}
	}
	err = errors.Join(issue(filepath.Join(dir, "client"), leaf("client", x509.ExtKeyUsageClientAuth), &authority),
		issue(filepath.Join(dir, names[0]), host, &authority))
	return made, err
}

func write(folder string, template x509.Certificate, authority *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	// Another machine's clock may be behind.
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	certificate, err := x509.CreateCertificate(rand.Reader, &template, authority.Leaf, key.Public(),
		authority.PrivateKey)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	issuer := certificate
	if len(authority.Certificate) > 0 {
		issuer = authority.Certificate[0]
	}
	save := func(name, kind string, data []byte) error {
		return os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)
	}
	// That keeps the key out of commits, and out of the source of jobs.
	return errors.Join(os.MkdirAll(folder, 0o700),
		os.WriteFile(filepath.Join(folder, ".gitignore"), []byte("*\n"), 0o600), save(keyFile, "PRIVATE KEY", private),
		save(certificateFile, "CERTIFICATE", certificate), save(authorityFile, "CERTIFICATE", issuer))
}
