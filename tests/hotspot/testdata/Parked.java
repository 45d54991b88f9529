package shop;

import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Virtual threads that wait, and say on stderr what they have seen of themselves. It needs JDK 21. */
public class Parked {
    interface Wait { void run() throws Exception; }

    static final int MILLIS = 2000;
    static final ReentrantLock lock = new ReentrantLock();
    static final BlockingQueue<Object> queue = new LinkedBlockingQueue<>();
    static final CountDownLatch latch = new CountDownLatch(1);
    static final CompletableFuture<Object> future = new CompletableFuture<>();
    static final Object monitor = new Object(), signal = new Object();
    static final List<Thread> sleepers = new Vector<>();
    static volatile Object sink;

    static void onSleep() { sleepers.add(Thread.currentThread()); try { Thread.sleep(100 * MILLIS); } catch (InterruptedException e) { sink = e; } }
    static void onLock() { lock.lock(); lock.unlock(); }
    static void onQueue() throws Exception { queue.take(); }
    static void onLatch() throws Exception { latch.await(); }
    static void onFuture() throws Exception { future.get(); }
    static void onJoin(Thread other) throws Exception { other.join(); }
    static void onNetwork(Socket socket) throws Exception { socket.getInputStream().read(); }
    static void onMonitor() { synchronized (monitor) { sink = monitor; } }
    static void onSignal() throws Exception { synchronized (signal) { signal.wait(); } }
    static void idle() throws Exception { new CountDownLatch(1).await(); }

    /** Its arguments do not all fit in registers. */
    static void descend(int depth, long a, long b, long c, long d, long e, long f, Wait wait) throws Exception {
        if (depth > 0) descend(depth - 1, b, c, d, e, f, a, wait);
        else wait.run();
    }

    static Runnable quietly(Wait wait) {
        return () -> {
            try { wait.run(); } catch (Exception e) { throw new RuntimeException(e); }
        };
    }

    static Runnable timed(String name, Wait wait) {
        return quietly(() -> {
            long began = System.nanoTime();
            descend(3, 1, 2, 3, 4, 5, 6, wait);
            System.err.println(new StringBuilder("waited ").append(name).append(' ').append(System.nanoTime() - began));
        });
    }

    static void waits() throws Exception {
        // Some frames are then compiled, among interpreted ones.
        Thread.startVirtualThread(quietly(() -> { for (int i = 0; i < 20_000; i++) descend(3, 1, 2, 3, 4, 5, 6, Thread::yield); })).join();
        Thread.startVirtualThread(quietly(() -> Thread.sleep(1))).join();
        var server = new ServerSocket(0, 8, InetAddress.getLoopbackAddress());
        var ends = new ArrayList<Socket>();
        var threads = new ArrayList<Thread>();
        var waits = new ArrayList<Runnable>();
        Thread other = Thread.startVirtualThread(quietly(latch::await));
        for (int i = 0; i < 4; i++) {
            var socket = new Socket(server.getInetAddress(), server.getLocalPort());
            ends.add(server.accept());
            waits.addAll(List.of(timed("onSleep", Parked::onSleep), timed("onLock", Parked::onLock), timed("onQueue", Parked::onQueue),
                timed("onLatch", Parked::onLatch), timed("onFuture", Parked::onFuture), timed("onJoin", () -> onJoin(other)),
                timed("onNetwork", () -> onNetwork(socket))));
            // Before 24 these hold their carrier.
            if (Runtime.version().feature() >= 24) waits.addAll(List.of(timed("onMonitor", Parked::onMonitor), timed("onSignal", Parked::onSignal)));
        }
        lock.lock();
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            synchronized (monitor) {
                for (Runnable wait : waits) {
                    if (threads.size() % 2 == 0) threads.add(Thread.startVirtualThread(wait));
                    else threads.add(submit(executor, wait).get());
                }
                Thread.sleep(MILLIS / 2);
                System.gc();
                for (Thread thread : threads) {
                    var chain = new StringBuilder("chain ");
                    for (var frame : List.of(thread.getStackTrace()).reversed()) {
                        chain.append(';').append(frame.getClassName()).append('.').append(frame.getMethodName()).append(':').append(Math.max(frame.getLineNumber(), 0));
                    }
                    System.err.println(chain);
                }
                Thread.sleep(MILLIS / 2);
            }
            synchronized (signal) { signal.notifyAll(); }
            sleepers.forEach(Thread::interrupt);
            lock.unlock();
            latch.countDown();
            future.complete(null);
            for (Socket end : ends) {
                queue.put(end);
                end.close();
            }
            for (Thread thread : threads) thread.join();
        }
    }

    static CompletableFuture<Thread> submit(Executor executor, Runnable wait) {
        var thread = new CompletableFuture<Thread>();
        executor.execute(() -> {
            thread.complete(Thread.currentThread());
            wait.run();
        });
        return thread;
    }

    static void nap() { sink = new byte[20_000]; LockSupport.parkNanos(50_000); }
    static void leftInner() { nap(); }
    static void left() { leftInner(); nap(); }
    static void rightInner(int depth) { if (depth > 0) rightInner(depth - 1); else nap(); }
    static void right() { rightInner(2); }

    /** Threads that park all the time, in two ways, while the collector moves them. */
    static void churn() throws Exception {
        long end = System.currentTimeMillis() + 2 * MILLIS;
        while (System.currentTimeMillis() < end) {
            try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
                for (int i = 0; i < 8; i++) executor.execute(() -> { for (int j = 0; j < 100; j++) { left(); right(); } });
            }
        }
    }

    static void crowd(int size) throws Exception {
        var started = new CountDownLatch(size);
        for (int i = 0; i < size; i++) Thread.startVirtualThread(quietly(() -> { started.countDown(); idle(); }));
        started.await();
        System.out.println("ready");
        System.in.read();
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "waits" -> waits();
            case "churn" -> churn();
            default -> crowd(Integer.parseInt(args[1]));
        }
    }
}
