// Keeps the JVM's compiler and collector busy, with the faults that it takes on purpose.
import java.util.*;
import java.util.stream.*;

public class Busy {
    static int descend(int depth) { return descend(depth + 1) + 1; }

    public static void main(String[] arguments) throws Exception {
        int nulls = 0, overflows = 0;
        for (int i = 0; i < 300000; i++) {
            String text = i % 5000 == 4999 ? null : "n" + i;
            try { text.length(); } catch (NullPointerException expected) { nulls++; }
        }
        for (int i = 0; i < 20; i++) {
            try { descend(0); } catch (StackOverflowError expected) { overflows++; }
        }
        Map<Integer, Long> groups = IntStream.range(0, 2000000).parallel().boxed()
            .collect(Collectors.groupingBy(i -> Integer.toString(i).hashCode() & 7, TreeMap::new, Collectors.counting()));
        System.out.println(nulls + " " + overflows + " " + groups + " " + new ProcessBuilder("true").start().waitFor());
    }
}
