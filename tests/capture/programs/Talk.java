import java.io.ByteArrayOutputStream;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.TreeMap;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509TrustManager;

/** Talk PORT PORT: asks both servers through sockets and engines, and prints what could show a tracer. */
public final class Talk implements X509TrustManager {
    public static void main(String[] ports) throws Exception {
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, new TrustManager[] {new Talk()}, null);
        for (String port : ports) {
            socket(context, Integer.parseInt(port));
        }
        Engine first = new Engine(context, ports[0]);
        Engine second = new Engine(context, ports[1]);
        first.ask();
        second.ask();
        second.finish();
        first.finish();
        try {
            context.createSSLEngine().wrap((ByteBuffer[]) null, 0, 1, ByteBuffer.allocate(9));
        } catch (RuntimeException refused) {
            refused.printStackTrace(System.out);
        }
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        System.out.println(new TreeMap<>(System.getenv()) + " " + new TreeMap<>(System.getProperties()));
    }

    private static void socket(SSLContext context, int port) throws Exception {
        try (SSLSocket socket = (SSLSocket) context.getSocketFactory().createSocket("127.0.0.1", port)) {
            socket.getOutputStream().write(("POST " + port + " " + "x".repeat(100_000) + " 200\n").getBytes());
            ByteArrayOutputStream reply = new ByteArrayOutputStream();
            reply.write(socket.getInputStream().read());
            for (byte[] into = new byte[99]; !reply.toString().endsWith("end\n"); ) {
                reply.write(into, 7, socket.getInputStream().read(into, 7, 50));
            }
            socket.setSoTimeout(1);
            socket.getInputStream().read();
        } catch (java.net.SocketTimeoutException silence) {
            silence.printStackTrace(System.out);
        }
    }

    private static final class Engine {
        private final SSLEngine tls;
        private final SocketChannel channel;
        private final String port;
        private final ByteBuffer in = ByteBuffer.allocate(1 << 16);
        private final ByteBuffer out = ByteBuffer.allocateDirect(1 << 16);
        private final ByteBuffer[] reply = {ByteBuffer.allocate(3), ByteBuffer.allocateDirect(1 << 16)};

        Engine(SSLContext context, String port) throws Exception {
            this.port = port;
            channel = SocketChannel.open(new InetSocketAddress("127.0.0.1", Integer.parseInt(port)));
            tls = context.createSSLEngine();
            tls.setUseClientMode(true);
            for (tls.beginHandshake(); ; flush()) {
                switch (tls.getHandshakeStatus()) {
                    case NEED_TASK: tls.getDelegatedTask().run(); break;
                    case NEED_WRAP: tls.wrap(ByteBuffer.allocate(0), out); break;
                    case NEED_UNWRAP: receive(); break;
                    default: return;
                }
            }
        }

        void ask() throws Exception {
            ByteBuffer[] parts = {null, ByteBuffer.wrap("GET ".getBytes()), ByteBuffer.wrap((port + " 9\n").getBytes())};
            tls.wrap(parts, 1, 2, out);
        }

        void finish() throws Exception {
            flush();
            for (byte[] last = new byte[4]; !Arrays.equals(last, "end\n".getBytes()); ) {
                receive();
                reply[1].duplicate().position(Math.max(reply[1].position() - 4, 0)).get(last);
            }
            channel.close();
        }

        private void flush() throws Exception {
            channel.write(out.flip());
            out.clear();
        }

        private void receive() throws Exception {
            boolean took = tls.unwrap(in.flip(), reply).bytesConsumed() > 0;
            in.compact();
            if (!took) {
                channel.read(in);
            }
        }
    }

    @Override
    public void checkClientTrusted(X509Certificate[] chain, String kind) {}

    @Override
    public void checkServerTrusted(X509Certificate[] chain, String kind) {}

    @Override
    public X509Certificate[] getAcceptedIssuers() {
        return new X509Certificate[0];
    }
}
