package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const host = "ringshard-webhook.ringshard-system.svc"

func verify(served *tls.Certificate, bundle []byte, now time.Time) error {
	opts := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	opts.Roots.AppendCertsFromPEM(bundle)
	chain, err := x509.ParseCertificates(bytes.Join(served.Certificate, nil))
	if err != nil {
		return err
	}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	_, err = chain[0].Verify(opts)
	return err
}

// The replicas and the API server each see the Secret before or after a rotation, in any mix.
func TestRotationNeedsNoOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		before, err := authorities{}.rotated(now, defaultLifetime)
		if err != nil {
			t.Fatal(err)
		}
		for range 8 {
			now = now.Add(time.Duration(rapid.IntRange(60, 120).Draw(t, "days")) * 24 * time.Hour)
			after, err := decode(before.encode()).rotated(now, defaultLifetime)
			if err != nil {
				t.Fatal(err)
			}
			if again, _ := after.rotated(now, defaultLifetime); !bytes.Equal(again.bundle(), after.bundle()) {
				t.Fatal("a second replica would rotate again")
			}
			for _, replica := range []authorities{before, after} {
				served, err := replica.issue(host)
				if err != nil {
					t.Fatal(err)
				}
				for _, apiServer := range []authorities{before, after} {
					if err := verify(served, apiServer.bundle(), now); err != nil {
						t.Fatal(err)
					}
				}
			}
			before = after
		}
	})
}

func TestExpiredAuthorityIsReplaced(t *testing.T) {
	now := time.Now()
	old, _ := authorities{}.rotated(now.Add(-2*defaultLifetime), defaultLifetime)
	fresh, err := old.rotated(now, defaultLifetime)
	if err != nil || len(fresh) != 1 {
		t.Fatalf("got %d authorities, %v", len(fresh), err)
	}
	served, err := fresh.issue(host)
	if err != nil || verify(served, fresh.bundle(), now) != nil || verify(served, old.bundle(), now) == nil {
		t.Fatalf("want a certificate that only the new authority verifies; error %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	valid, err := newAuthority(time.Now(), defaultLifetime)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(valid.certPEM, valid.keyPEM)
	f.Add(valid.certPEM, []byte("garbled"))
	f.Fuzz(func(t *testing.T, cert, key []byte) {
		decoded := decode(map[string][]byte{"previous-ca.crt": cert, "previous-ca.key": key})
		if !bytes.Equal(decode(decoded.encode()).bundle(), decoded.bundle()) {
			t.Fatal("what was decoded does not survive being stored")
		}
	})
}
