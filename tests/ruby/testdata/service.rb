# A Rack service and its client. At random lines it logs its own backtrace, and makes a system call to be sampled at.
require "erb"
require "json"
require "net/http"
require "rack"
require "rack/handler/webrick"

LOG = File.open(ARGV[0], "w")

class Shop
  PAGE = ERB.new("<% items.each do |item| %><li><%= Rack::Utils.escape_html(item.to_json) %></li>\n<% end %>")

  def call(env)
    items = Rack::Request.new(env).params.sort_by { |name, _| name }.map { |name, value| { name => value } }
    [200, { "Content-Type" => "text/html" }, [PAGE.result(binding)]]
  end
end

server = WEBrick::HTTPServer.new(BindAddress: "127.0.0.1", Port: 0, Logger: WEBrick::Log.new(File::NULL), AccessLog: [])
server.mount("/", Rack::Handler::WEBrick, Rack::ETag.new(Rack::ContentLength.new(Rack::Lint.new(Shop.new))))
Thread.new { server.start }

random = Random.new(1)
stops = TracePoint.new(:line) do
  next unless random.rand(200).zero?

  calls = caller_locations(1).reverse.map { |call| "#{File.basename(call.path.to_s)}:#{call.lineno} #{call.label}" }
  LOG.write("#{calls.join("\t")}\n")
  Process.ppid
end
stops.enable
30.times { |i| Net::HTTP.get(URI("http://127.0.0.1:#{server[:Port]}/?b=#{i}&a=plough")) }
stops.disable
LOG.close
