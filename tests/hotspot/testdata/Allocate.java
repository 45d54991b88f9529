package shop;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;

/** Allocates in three ways, in turns of uneven length, and prints the bytes of each by the thread's own counter. */
public class Allocate {
    static final ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    static volatile Object sink;

    static long allocated() {
        return threads.getThreadAllocatedBytes(Thread.currentThread().getId());
    }

    static void small(int count) {
        for (int i = 0; i < count; i++) sink = new long[14];
    }

    static void medium(int count) {
        for (int i = 0; i < count; i++) sink = new byte[2000];
    }

    static void large() {
        sink = new byte[3000000];
    }

    public static void main(String[] arguments) {
        long[] bytes = new long[3];
        for (int turn = 0; turn < 8000; turn++) {
            int count = 10 + turn * turn % 97;
            long first = allocated();
            small(25 * count);
            long second = allocated();
            medium(count);
            long third = allocated();
            if (turn % 40 == 0) large();
            bytes[0] += second - first;
            bytes[1] += third - second;
            bytes[2] += allocated() - third;
        }
        System.out.println(bytes[0] + " " + bytes[1] + " " + bytes[2]);
    }
}
