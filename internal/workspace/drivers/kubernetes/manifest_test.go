package kubernetes

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
)

func TestATemplateAddsToThePod(t *testing.T) {
	template, err := config.ParseTemplate("t.json", []byte(`{"driver": "kubernetes", "image": "go\"lang", "cpus": 4, "storage": "1GiB", "pod": {
		"nodeSelector": {"pool": "agents"}, // anything that a pod's spec may have
		"securityContext": {"runAsUser": 7},
		"containers": [{"name": "workspace", "env": [{"name": "A", "value": "b"}]}, {"name": "db", "image": "postgres"}]}}`))
	if err == nil {
		err = template.Check("t")
	}
	if err != nil {
		t.Fatal(err)
	}
	pod, err := (&Driver{GatewayURL: "http://gateway"}).pod(workspace.Spec{ID: "ws_1", Template: template})
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{
		`"nodeSelector":{"pool":"agents"}`, `"runAsNonRoot":true,"runAsUser":7,`, `"automountServiceAccountToken":false`, `"image":"go\"lang"`,
		`"value":"http://gateway"},{"name":"A","value":"b"}]`, `"limits":{"cpu":"4","memory":"4294967296"}`, `},{"name":"db","image":"postgres"}]`,
	} {
		if !strings.Contains(string(pod.Spec), part) {
			t.Errorf("%s lacks %s", pod.Spec, part)
		}
	}
}
