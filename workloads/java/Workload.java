import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** What the Java clients share: their options, their trust, and enough JSON for one streamed reply. */
final class Workload {
    static final PrintStream OUT =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private static final Pattern CONTENT = Pattern.compile("\"content\": ?\"((?:[^\"\\\\]++|\\\\.)*+)\"");
    private static final Pattern ESCAPE = Pattern.compile("\\\\(?:u(....)|(.))");

    final String key = System.getenv("OPENAI_API_KEY");
    private final List<String> arguments;

    Workload(String[] arguments) {
        this.arguments = List.of(arguments);
        OUT.println("pid=" + ProcessHandle.current().pid());
    }

    String option(String name) {
        int at = arguments.indexOf("--" + name);
        if (at < 0) {
            throw new IllegalArgumentException("--" + name + " is required");
        }
        return arguments.get(at + 1);
    }

    /** A JVM does not read SSL_CERT_FILE by itself. */
    TrustManagerFactory trust() throws GeneralSecurityException, IOException {
        KeyStore authorities = KeyStore.getInstance(KeyStore.getDefaultType());
        authorities.load(null, null);
        try (InputStream file = new FileInputStream(System.getenv("SSL_CERT_FILE"))) {
            authorities.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(authorities);
        return trust;
    }

    SSLContext tls() throws GeneralSecurityException, IOException {
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust().getTrustManagers(), null);
        return context;
    }

    String request() {
        return "{\"model\":" + quoted(option("model"))
                + ",\"stream\":true,\"stream_options\":{\"include_usage\":true}"
                + ",\"messages\":[{\"role\":\"user\",\"content\":" + quoted(option("prompt")) + "}]}";
    }

    static void printReply(int status, String events) throws IOException {
        if (status != 200) {
            throw new IOException("HTTP " + status + ": " + events);
        }
        StringBuilder reply = new StringBuilder();
        for (Matcher content = CONTENT.matcher(events); content.find(); ) {
            reply.append(ESCAPE.matcher(content.group(1)).replaceAll(escape -> Matcher.quoteReplacement(
                    escape.group(1) != null
                            ? String.valueOf((char) Integer.parseInt(escape.group(1), 16))
                            : escape.group(2).equals("/") ? "/" : escape.group().translateEscapes())));
        }
        OUT.println(reply);
    }

    private static String quoted(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char each : text.toCharArray()) {
            boolean plain = each >= ' ' && each != '"' && each != '\\';
            json.append(plain ? String.valueOf(each) : String.format("\\u%04x", (int) each));
        }
        return json.append('"').toString();
    }
}
