package labels

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The labels that only rules see, as parca-agent names them.
const (
	metaPID            = "__meta_process_pid"
	metaPPID           = "__meta_process_ppid"
	metaCmdline        = "__meta_process_cmdline"
	metaCgroup         = "__meta_process_cgroup"
	metaExecutableName = "__meta_process_executable_name"
	metaFileID         = "__meta_process_executable_file_id"
	metaBuildID        = "__meta_process_executable_build_id"
	metaCompiler       = "__meta_process_executable_compiler"
	metaStatic         = "__meta_process_executable_static"
	metaStripped       = "__meta_process_executable_stripped"
	metaKernelRelease  = "__meta_system_kernel_release"
	metaKernelMachine  = "__meta_system_kernel_machine"
	metaRevision       = "__meta_agent_revision"
	metaNamespace      = "__meta_kubernetes_namespace"
	metaPodName        = "__meta_kubernetes_pod_name"
	metaPodUID         = "__meta_kubernetes_pod_uid"
	metaPodNode        = "__meta_kubernetes_pod_node_name"
	metaPodContainer   = "__meta_kubernetes_pod_container_name"
	metaPodContainerID = "__meta_kubernetes_pod_container_id"
	metaPodImage       = "__meta_kubernetes_pod_container_image"
	metaNodeName       = "__meta_kubernetes_node_name"
	metaDockerID       = "__meta_docker_container_id"
	metaDockerName     = "__meta_docker_container_name"
)

// Warnings relies on these to list every label that Labeller.describe can give.
var (
	// executableLabels take reading the executable.
	executableLabels = []string{metaFileID, metaBuildID, metaCompiler, metaStatic, metaStripped}
	otherLabels      = []string{
		"node", "comm", "executable", "cgroup", "systemd_unit", "container_id", "namespace", "pod", "container",
		metaPID, metaPPID, metaCmdline, metaCgroup, metaExecutableName, metaKernelRelease, metaKernelMachine, metaRevision,
		metaNamespace, metaPodName, metaPodUID, metaPodNode, metaPodContainer, metaPodContainerID, metaPodImage, metaNodeName,
		metaDockerID, metaDockerName,
	}
)

// Warnings returns a sentence for each use of a label that no process will ever have.
func Warnings(rules []*Rule, extra map[string]string) (warnings []string) {
	known := slices.AppendSeq(slices.Concat(otherLabels, executableLabels), maps.Keys(extra))
	// Once a rule computes a label's name from a value, only the meta labels can be judged.
	computed := false
	for _, rule := range rules {
		for _, name := range rule.inputs() {
			if !slices.Contains(known, name) && (!computed || strings.HasPrefix(name, metaPrefix)) {
				warnings = append(warnings, fmt.Sprintf("line %d: label %s is not offered, so the rule sees it as empty", rule.Line, name))
			}
		}
		if rule.action != "labelmap" {
			known, computed = append(known, rule.target), computed || strings.Contains(rule.target, "$")
			continue
		}
		if !rule.readsAny(known) && !computed {
			warnings = append(warnings, fmt.Sprintf("line %d: no label that is offered matches %s", rule.Line, rule.pattern))
		}
		for _, name := range known {
			if rule.regex.MatchString(name) {
				known = append(known, rule.regex.ReplaceAllString(name, rule.replacement))
			}
		}
	}
	return warnings
}
