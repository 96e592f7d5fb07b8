package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

func TestKeepCopies(t *testing.T) {
	expand := strings.NewReplacer("'", `"`, "LABEL", labelPrefix+"ring").Replace
	for name, tt := range map[string]struct{ stored, sent, want string }{
		"a new copy":             {`null`, `{'labels':{'app':'a','LABEL':'1'}}`, `{'labels':{'app':'a'}}`},
		"a copy in a list":       {`null`, `{'spread':[{},{'match':{'LABEL':'1'}}]}`, `{'spread':[{},{'match':{}}]}`},
		"a stored one, changed":  {`{'labels':{'LABEL':'1'}}`, `{'labels':{'LABEL':'2'}}`, `{'labels':{'LABEL':'1'}}`},
		"a stored one, left out": {`{'labels':{'app':'a','LABEL':'1'}}`, `{'labels':{'app':'b'}}`, `{'labels':{'app':'b','LABEL':'1'}}`},
		"its map, left out":      {`{'meta':{'labels':{'LABEL':'1'}}}`, `{}`, `{'meta':{'labels':{'LABEL':'1'}}}`},
		"others, left out":       {`{'labels':{'app':'a'},'empty':{}}`, `{}`, `{}`},
		"the name as a value":    {`null`, `{'args':['LABEL']}`, `{'args':['LABEL']}`},
	} {
		var stored, sent any
		if json.Unmarshal([]byte(expand(tt.stored)), &stored) != nil || json.Unmarshal([]byte(expand(tt.sent)), &sent) != nil {
			t.Fatalf("%s: not JSON", name)
		}
		operations, _ := json.Marshal(keepCopies("", sent, stored))
		patch, err := jsonpatch.DecodePatch(operations)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := patch.Apply([]byte(expand(tt.sent))); err != nil || !jsonpatch.Equal(got, []byte(expand(tt.want))) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}
