package webhook

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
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
		operations, _ := json.Marshal(keepCopies("", sent, stored, false))
		patch, err := jsonpatch.DecodePatch(operations)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := patch.Apply([]byte(expand(tt.sent))); err != nil || !jsonpatch.Equal(got, []byte(expand(tt.want))) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestASelectorIsNeverEmptied(t *testing.T) {
	expand := strings.NewReplacer("'", `"`, "LABEL", labelPrefix+"ring").Replace
	for name, tt := range map[string]struct {
		resource, spec string
		removals       int
	}{
		"a budget":               {`'group':'policy','resource':'poddisruptionbudgets'`, `{'selector':{'matchLabels':{'LABEL':'1'}}}`, 0},
		"a service":              {`'resource':'services'`, `{'selector':{'LABEL':'1'}}`, 0},
		"one with another label": {`'resource':'services'`, `{'selector':{'app':'a','LABEL':'1'}}`, 1},
		"a policy's peer": {`'group':'networking.k8s.io','resource':'networkpolicies'`,
			`{'podSelector':{'matchLabels':{'app':'a','LABEL':'1'}},'ingress':[{'from':[{'podSelector':{'matchLabels':{'LABEL':'1'}}}]}]}`, 1},
		"a template, which selects nothing": {`'group':'batch','resource':'jobs'`, `{'template':{'metadata':{'labels':{'LABEL':'1'}}}}`, 1},
	} {
		body := expand(`{'request':{'uid':'u','resource':{` + tt.resource + `},'object':{'spec':` + tt.spec + `}}}`)
		answer := httptest.NewRecorder()
		serveCopies(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, copiesPath, strings.NewReader(body)))
		var review admissionv1.AdmissionReview
		if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil {
			t.Fatalf("%s: %s", name, answer.Body)
		}
		if patch := string(review.Response.Patch); strings.Count(patch, `"remove"`) != tt.removals {
			t.Errorf("%s: got %s", name, patch)
		}
	}
}
