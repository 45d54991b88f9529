# Turns Markdown into HTML, and data into YAML and back, for ever.
require "rdoc"
require "yaml"

text = "# A *title*\n\nSome [text](a.html), `code` and **more**.\n\n- one\n- two\n\n" * 20
loop { YAML.load((1..50).to_h { |i| [i, RDoc::Markdown.parse(text).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new))] }.to_yaml) }
