package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;

/** Runs each case that is named, for some milliseconds of CPU time. It compiles with JDK 8. */
public class Chains {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static volatile long sink;
    static long budget;

    static long spin(long x, int turns) {
        for (int i = 0; i < turns; i++) {
            x = x * 6364136223846793005L + (x >>> 29); // the hot line
        }
        return x;
    }

    static class Depot {
        long ship(long x) { return pack(x) + 1; }
        long pack(long x) { return spin(x, 20000) + 1; }
    }

    static void calls() { sink = new Depot().ship(sink); }

    static long descend(int depth) { return depth == 1 ? spin(sink, 200000) : descend(depth - 1) + 1; }

    static void deep() { sink = descend(700); }

    // Calls so short that most samples are in a prologue, an epilogue or the stub that dispatches.
    interface Shape { long area(long x); }
    static class Square implements Shape { public long area(long x) { return x * x; } }
    static class Line implements Shape { public long area(long x) { return x + 1; } }
    static class Dot implements Shape { public long area(long x) { return x ^ 5; } }
    static final Shape[] SHAPES = {new Square(), new Line(), new Dot(), new Line()};

    static long measure(long x) {
        for (int i = 0; i < 2000; i++) x = SHAPES[i & 3].area(x);
        return x;
    }

    static void brief() { sink = measure(sink); }

    static long apply(LongUnaryOperator f) { return f.applyAsLong(sink); }

    static void lambda() { sink = apply(x -> spin(x, 20000)); }

    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];

    static void copy() {
        System.arraycopy(FROM, 0, TO, 1, FROM.length - 1);
        CRC32 sum = new CRC32();
        sum.update(TO);
        sink = sum.getValue();
    }

    static void intrinsic() { for (int i = 0; i < 10; i++) copy(); }

    static void fail(int depth) {
        if (depth == 0) throw new IllegalStateException();
        fail(depth - 1);
    }

    static void exception() {
        try {
            fail(5);
        } catch (IllegalStateException e) {
            sink++;
        }
    }

    static native long down(long x);
    static long up(long x) { return spin(x, 20000); }
    static void foreign() { sink = down(sink); }

    static void größe() { sink = spin(sink, 20000); }

    static void hang() throws InterruptedException { await(); }

    static void await() throws InterruptedException {
        // This is compiled by then, and the frames below it are interpreted.
        for (int i = 0; i < 200000; i++) nap(false);
        System.out.println("ready");
        nap(true);
    }

    static void nap(boolean really) throws InterruptedException { doze(really ? 600000 : -1); }
    static void doze(long time) throws InterruptedException { if (time > 0) Thread.sleep(time); }

    static void garbage() {
        Object[] kept = new Object[1 << 16];
        for (int i = 0; i < kept.length; i++) kept[i] = new int[4];
        System.gc();
        sink = kept.length;
    }

    static void turn(String name) throws Exception {
        switch (name) {
            case "calls": calls(); break;
            case "deep": deep(); break;
            case "brief": brief(); break;
            case "lambda": lambda(); break;
            case "intrinsic": intrinsic(); break;
            case "exception": exception(); break;
            case "foreign": foreign(); break;
            case "text": größe(); break;
            case "hang": hang(); break;
            case "garbage": garbage(); break;
            case "halt": Runtime.getRuntime().halt(0); break;
            default: throw new IllegalArgumentException(name);
        }
    }

    static void run(String name) throws Exception {
        long end = THREADS.getCurrentThreadCpuTime() + budget;
        do {
            for (int i = 0; i < 10; i++) turn(name);
        } while (!name.equals("garbage") && THREADS.getCurrentThreadCpuTime() < end);
    }

    public static void main(String[] args) throws Exception {
        budget = Long.parseLong(args[0]) * 1000000;
        if (System.getProperty("library") != null) System.load(System.getProperty("library"));
        for (int i = 1; i < args.length; i++) run(args[i]);
    }
}
