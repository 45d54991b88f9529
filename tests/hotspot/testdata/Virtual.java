package shop;

/** Virtual threads that work before and after they have been parked. It needs JDK 21. */
public class Virtual {
    static void fresh() { Chains.sink = Chains.spin(Chains.sink, 100_000_000); }

    static void resumed() { Chains.sink = Chains.spin(Chains.sink, 30_000); }

    static void serve(int depth) {
        if (depth > 0) {
            serve(depth - 1);
            return;
        }
        for (int i = 0; i < 3000; i++) {
            Thread.yield();
            resumed();
        }
    }

    static void task() {
        fresh();
        serve(100);
    }

    public static void main(String[] args) throws InterruptedException {
        Thread[] threads = {Thread.startVirtualThread(Virtual::task), Thread.startVirtualThread(Virtual::task)};
        for (Thread thread : threads) thread.join();
    }
}
