import javax.tools.ToolProvider;

/** Has javac compile a file for ever, with the arguments that it is given. */
public class Work {
    public static void main(String[] arguments) {
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) {}
    }
}
