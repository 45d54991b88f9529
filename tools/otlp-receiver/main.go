// Otlp-receiver runs the OpenTelemetry Collector's OTLP receiver, and prints each sample that arrives as a line.
// The tests of push compare those lines with what they sent. It is a module of its own, to stay out of the product's.
//
// It prints "ready" once it listens, and ends when its standard input does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func main() {
	protocol := flag.String("protocol", "http", "http or grpc")
	listen := flag.String("listen", "127.0.0.1:4318", "the address")
	cert := flag.String("cert", "", "a file with a certificate and its key, for TLS; clients must show the same")
	busy := flag.Int64("busy", 0, "how many requests to turn away at first")
	flag.Parse()

	server := map[string]any{"endpoint": *listen, "include_metadata": true}
	if *cert != "" {
		server["tls"] = map[string]any{"cert_file": *cert, "key_file": *cert, "client_ca_file": *cert}
	}
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(map[string]any{"protocols": map[string]any{*protocol: server}}).Unmarshal(config))
	var requests atomic.Int64
	consumer, err := xconsumer.NewProfiles(func(ctx context.Context, profiles pprofile.Profiles) error {
		if requests.Add(1) <= *busy {
			return errors.New("busy")
		}
		printProfiles(client.FromContext(ctx).Metadata, profiles)
		return nil
	})
	check(err)
	receiver, err := factory.CreateProfiles(context.Background(), receivertest.NewNopSettings(factory.Type()), config, consumer)
	check(err)
	check(receiver.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type dictionary struct{ pprofile.ProfilesDictionary }

func printProfiles(headers client.Metadata, profiles pprofile.Profiles) {
	d := dictionary{profiles.Dictionary()}
	for _, resource := range profiles.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				for _, sample := range profile.Samples().All() {
					fmt.Printf("%v %v %v at %d for %d: %v %s per %d %s:%s\n", headers.Get("x-scope-orgid"), headers.Get("authorization"),
						resource.Resource().Attributes().AsRaw(), profile.Time(), profile.DurationNano(), sample.Values().AsRaw(),
						d.valueType(profile.SampleType()), profile.Period(), d.valueType(profile.PeriodType()), d.stack(sample.StackIndex())+d.context(sample))
				}
			}
		}
	}
}

func (d dictionary) text(index int32) string { return d.StringTable().At(int(index)) }

func (d dictionary) valueType(t pprofile.ValueType) string {
	return d.text(t.TypeStrindex()) + "/" + d.text(t.UnitStrindex())
}

func (d dictionary) attributes(indexes pcommon.Int32Slice) (text string) {
	for _, index := range indexes.All() {
		attribute := d.AttributeTable().At(int(index))
		text += " " + d.text(attribute.KeyStrindex()) + "=" + attribute.Value().AsString()
	}
	return text
}

func (d dictionary) context(sample pprofile.Sample) string {
	text := d.attributes(sample.AttributeIndices())
	if index := sample.LinkIndex(); index != 0 {
		link := d.LinkTable().At(int(index))
		text += fmt.Sprintf(" in span %s of trace %s", link.SpanID(), link.TraceID())
	}
	return text
}

func (d dictionary) stack(index int32) string {
	var text strings.Builder
	for _, index := range d.StackTable().At(int(index)).LocationIndices().All() {
		location := d.LocationTable().At(int(index))
		mapping := d.MappingTable().At(int(location.MappingIndex()))
		fmt.Fprintf(&text, " {%s@%#x%s%s", d.text(mapping.FilenameStrindex()), location.Address(),
			d.attributes(mapping.AttributeIndices()), d.attributes(location.AttributeIndices()))
		for _, line := range location.Lines().All() {
			function := d.FunctionTable().At(int(line.FunctionIndex()))
			fmt.Fprintf(&text, " %s(%s:%d:%d)", d.text(function.NameStrindex()), d.text(function.FilenameStrindex()), line.Line(), line.Column())
		}
		text.WriteByte('}')
	}
	return text.String()
}
