import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * A service that needs little heap. Each job takes a size in MiB.
 *
 * <pre>
 * cache    keeps that much alive, and replaces it again and again
 * buffers  allocates direct buffers of that size, and drops each at once
 * leak     keeps that much a second in direct buffers, for ever
 * </pre>
 */
public final class Service {
    private static final int MIB = 1 << 20;

    private Service() {}

    public static void main(String[] arguments) throws InterruptedException {
        int mebibytes = Integer.parseInt(arguments[1]);
        switch (arguments[0]) {
            case "cache" -> cache(mebibytes);
            case "buffers" -> buffers(mebibytes);
            case "leak" -> leak(mebibytes);
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }

    private static void cache(int mebibytes) throws InterruptedException {
        byte[][] entries = new byte[mebibytes * 4][];
        for (int request = 0; request < 1600; request++) {
            entries[request % entries.length] = new byte[MIB / 4];
            Thread.sleep(3);
        }
    }

    private static void buffers(int mebibytes) throws InterruptedException {
        for (int sent = 0; sent < 320; sent += mebibytes) {
            ByteBuffer.allocateDirect(mebibytes * MIB);
            Thread.sleep(400L * mebibytes);
        }
    }

    private static void leak(int mebibytes) throws InterruptedException {
        List<ByteBuffer> kept = new ArrayList<>();
        while (true) {
            kept.add(ByteBuffer.allocateDirect(mebibytes * MIB));
            Thread.sleep(1000);
        }
    }
}
