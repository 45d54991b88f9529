package shop;

import com.sun.net.httpserver.HttpServer;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URL;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.tools.ToolProvider;

/** Has the JDK's own compiler or HTTP server at work, for so many rounds. */
public class Real {
    static String render() {
        return IntStream.range(0, 200).mapToObj(i -> String.format("<li>%05d</li>", i)).collect(Collectors.joining());
    }

    static void serve(int rounds) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.createContext("/", exchange -> {
            byte[] page = render().getBytes();
            exchange.sendResponseHeaders(200, page.length);
            try (OutputStream out = exchange.getResponseBody()) {
                out.write(page);
            }
        });
        server.start();
        URL url = new URL("http", "127.0.0.1", server.getAddress().getPort(), "/");
        for (int i = 0; i < rounds; i++) {
            try (InputStream in = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
                while (in.read(new byte[4096]) >= 0) {}
            }
        }
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        System.out.println("ready");
        int rounds = Integer.parseInt(args[1]);
        if (args[0].equals("server")) serve(rounds);
        for (int i = 0; args[0].equals("javac") && i < rounds; i++) {
            ToolProvider.getSystemJavaCompiler().run(null, null, null, "-encoding", "UTF-8", "-d", args[2], "testdata/Chains.java", "testdata/Churn.java");
        }
        System.exit(0);
    }
}
