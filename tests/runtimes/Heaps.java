import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.zip.Deflater;

/**
 * Heaps whose contents are known, for Java 8 and later: Heaps KIND MIB MILLISECONDS_PER_MIB. It takes
 * that much memory beside much garbage, prints "ready", and waits for its input to end.
 *
 * <pre>
 * tickets    small objects, under Heaps.OPEN
 * scans      large arrays, in Scan.image under Heaps.INBOX
 * direct     direct buffers
 * threads    executors that are never shut down
 * deflaters  zlib's streams, which are never ended
 * window     large arrays, of which only the latest 48 MiB are kept
 * dropped    tickets and scans, and at the end the tickets are dropped
 * caught     tickets, which are dropped at each OutOfMemoryError
 * whole      one array of a GiB, in the fourth round
 * </pre>
 */
public final class Heaps {
    private static final int MIB = 1 << 20;
    private static final Map<String, Ticket> OPEN = new HashMap<>();
    private static final List<Scan> INBOX = new ArrayList<>();
    private static final List<Object> HANDLES = new ArrayList<>();
    private static final int[][] RECENT = new int[64][];

    static final class Ticket {
        long opened;
        long changed;
        final long[] history = new long[40];
    }

    static final class Scan {
        byte[] image;
    }

    private Heaps() {}

    public static void main(String[] arguments) throws InterruptedException, IOException {
        for (int taken = 0; taken < Integer.parseInt(arguments[1]); taken++) {
            take(arguments[0]);
            Thread.sleep(Long.parseLong(arguments[2]));
        }
        if (arguments[0].equals("dropped")) {
            System.gc();
            OPEN.replaceAll((key, ticket) -> null);
        }
        for (int request = 0; request < 50_000; request++) {
            RECENT[request % RECENT.length] = new int[200];
        }
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }

    /** Takes about a MiB. */
    private static void take(String kind) {
        switch (kind) {
            case "tickets":
                for (int index = 0; index < 2200; index++) {
                    OPEN.put("hunter2-" + OPEN.size(), new Ticket());
                    RECENT[index % RECENT.length] = new int[50];
                }
                break;
            case "scans":
                for (int bytes : new int[] {MIB / 8, MIB / 4, 5 * MIB / 8}) {
                    INBOX.add(new Scan());
                    INBOX.get(INBOX.size() - 1).image = new byte[bytes];
                }
                break;
            case "direct":
                HANDLES.add(ByteBuffer.allocateDirect(MIB));
                break;
            case "threads":
                for (int index = 0; index < 5; index++) {
                    ExecutorService executor = Executors.newSingleThreadExecutor();
                    executor.execute(() -> descend(1500));
                    HANDLES.add(executor);
                }
                break;
            case "deflaters":
                for (int index = 0; index < 12; index++) {
                    HANDLES.add(new Deflater());
                }
                break;
            case "window":
                take("scans");
                INBOX.subList(0, Math.max(0, INBOX.size() - 3 * 48)).clear();
                break;
            case "dropped":
                take("tickets");
                take("tickets");
                take("scans");
                break;
            case "caught":
                try {
                    take("tickets");
                } catch (OutOfMemoryError error) {
                    OPEN.clear();
                }
                break;
            case "whole":
                RECENT[0] = new int[HANDLES.size() < 3 ? 1 : 256 * MIB];
                HANDLES.add(kind);
                break;
            default:
                throw new IllegalArgumentException(kind);
        }
    }

    private static int descend(int depth) {
        return depth == 0 ? 0 : descend(depth - 1) + 1;
    }
}
