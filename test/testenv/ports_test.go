package testenv

import "testing"

func TestFreeAddressDoesNotRepeat(t *testing.T) {
	seen := map[string]bool{}
	for range 500 {
		address, err := FreeAddress()
		if err != nil || seen[address] {
			t.Fatalf("after %d addresses: %q, %v", len(seen), address, err)
		}
		seen[address] = true
	}
}
