package shop;

import com.sun.net.httpserver.HttpServer;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.tools.ToolProvider;

/** Has the JDK's own compiler or HTTP server at work, for so many rounds. */
public class Real {
    static volatile boolean isLast;

    /** With -Dstick=true the last round hangs here. */
    static void stick() {
        if (!isLast || !Boolean.getBoolean("stick")) return;
        System.out.println("stuck");
        try {
            Thread.sleep(600000);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static String item(int i) {
        stick();
        return String.format("<li>%05d</li>", i);
    }

    static String render() { return IntStream.range(0, 200).mapToObj(Real::item).collect(Collectors.joining()); }

    static void compile(int rounds, String directory) throws Exception {
        for (int i = 0; i < rounds; i++) {
            ToolProvider.getSystemJavaCompiler().run(null, null, null, "-encoding", "UTF-8", "-d", directory, "testdata/Chains.java", "testdata/Churn.java");
        }
        isLast = true;
        Path wrong = Files.write(Paths.get(directory, "Wrong.java"), "class Wrong { void f() { if (true) { g(1 + h()); } } }".getBytes());
        OutputStream errors = new OutputStream() {
            public void write(int b) { stick(); }
        };
        ToolProvider.getSystemJavaCompiler().run(null, null, errors, wrong.toString());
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
            isLast = i == rounds - 1;
            try (InputStream in = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
                while (in.read(new byte[4096]) >= 0) {}
            }
        }
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int rounds = Integer.parseInt(args[1]);
        if (args[0].equals("server")) serve(rounds);
        else compile(rounds, args[2]);
        System.exit(0);
    }
}
