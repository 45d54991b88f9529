package shop;

import java.io.DataInputStream;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Loads a class under a new name again and again, runs it until it is compiled, makes that code wrong, and has it all
 * unloaded. The class with an even number only ever calls even, and so on.
 */
public class Churn extends ClassLoader {
    public interface Work { long work(long x, int phase); }

    public static long even(long x) { return Chains.spin(x, 300); }
    public static long odd(long x) { return Chains.spin(x, 300); }

    public static class Made00000 implements Work {
        final boolean isOdd = getClass().getName().charAt(getClass().getName().length() - 1) % 2 == 1;

        public long work(long x, int phase) {
            // Each phase takes a branch that compiled code has left out.
            if (phase == 1) x += 3;
            if (phase == 2) x *= 5;
            return (isOdd ? odd(x) : even(x)) + 1;
        }
    }

    Work make(String template, int number) throws Exception {
        byte[] made = template.replace("Made00000", "Made" + number).getBytes(StandardCharsets.ISO_8859_1);
        return (Work) defineClass(null, made, 0, made.length).getConstructor().newInstance();
    }

    static void use(Work work) {
        for (int i = 0; i < 18000; i++) Chains.sink = work.work(i, i / 6000);
    }

    public static void main(String[] args) throws Exception {
        InputStream in = Churn.class.getResourceAsStream("Churn$Made00000.class");
        byte[] template = new byte[in.available()];
        new DataInputStream(in).readFully(template);
        for (int i = 0; i < Integer.parseInt(args[0]); i++) {
            use(new Churn().make(new String(template, StandardCharsets.ISO_8859_1), 10000 + i));
            if (i % 2 == 1 || i % 3 == 0) System.gc();
        }
    }
}
