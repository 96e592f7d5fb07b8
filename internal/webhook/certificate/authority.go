// Package certificate makes and rotates the webhook's certificates.
//
// The replicas share certificate authorities through a Secret, and each issues itself a serving
// certificate. When an authority is replaced, the old one stays in the CA bundle until it expires, and
// vouches for the new one in the served chain. So an API server with either bundle accepts a replica
// with either chain, and nothing has to happen in a given order.
package certificate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far the API server's clock may be behind.
const clockSkew = time.Hour

type authority struct {
	cert            *x509.Certificate
	key             crypto.Signer
	certPEM, keyPEM []byte
}

// authorities are ordered from the newest, which signs.
type authorities []authority

// slots are the names of the authorities in the Secret.
var slots = []string{"ca", "previous-ca"}

// decode returns the usable authorities in a Secret's data.
func decode(data map[string][]byte) authorities {
	var found authorities
	for _, slot := range slots {
		certPEM, keyPEM := data[slot+".crt"], data[slot+".key"]
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil || !pair.Leaf.IsCA {
			continue
		}
		found = append(found, authority{pair.Leaf, pair.PrivateKey.(crypto.Signer), encodeCert(pair.Leaf.Raw), keyPEM})
	}
	return found
}

func (as authorities) encode() map[string][]byte {
	data := map[string][]byte{}
	for i, a := range as {
		data[slots[i]+".crt"], data[slots[i]+".key"] = a.certPEM, a.keyPEM
	}
	return data
}

func encodeCert(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (as authorities) bundle() []byte {
	var bundle []byte
	for _, a := range as {
		bundle = append(bundle, a.certPEM...)
	}
	return bundle
}

// rotated drops the authorities that are not valid now, and adds one if the newest has less than a
// third of lifetime left.
func (as authorities) rotated(now time.Time, lifetime time.Duration) (authorities, error) {
	valid := slices.DeleteFunc(slices.Clone(as), func(a authority) bool {
		return now.After(a.cert.NotAfter) || now.Before(a.cert.NotBefore)
	})
	if len(valid) > 0 && valid[0].cert.NotAfter.Sub(now) > lifetime/3 {
		return valid, nil
	}
	next, err := newAuthority(now, lifetime)
	if err != nil {
		return nil, err
	}
	return append(authorities{next}, valid[:min(len(valid), 1)]...), nil
}

func newAuthority(now time.Time, lifetime time.Duration) (authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return authority{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "ringshard-ca-" + rand.Text()},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return authority{}, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return authority{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return authority{cert, key, encodeCert(der), keyPEM}, err
}

// issue returns a serving certificate for host that each of the authorities alone can verify.
func (as authorities) issue(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signer := as[0]
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "ringshard-webhook"},
		NotBefore:   signer.cert.NotBefore,
		NotAfter:    signer.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, signer.cert, key.Public(), signer.key)
	if err != nil {
		return nil, err
	}
	chain := [][]byte{leaf}
	for _, previous := range as[1:] {
		template := *signer.cert
		template.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // The previous key decides.
		crossSigned, err := x509.CreateCertificate(rand.Reader, &template, previous.cert, signer.key.Public(), previous.key)
		if err != nil {
			return nil, err
		}
		chain = append(chain, crossSigned)
	}
	return &tls.Certificate{Certificate: chain, PrivateKey: key}, nil
}
