import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** One streamed call with java.net.http, which runs an SSLEngine on threads of its own. */
final class HttpChat {
    public static void main(String[] arguments) throws Exception {
        Workload workload = new Workload(arguments);
        HttpRequest request = HttpRequest.newBuilder(URI.create(workload.option("url") + "/chat/completions"))
                .header("Authorization", "Bearer " + workload.key)
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString(workload.request()))
                .build();
        HttpResponse<String> response = HttpClient.newBuilder()
                .sslContext(workload.tls())
                .build()
                .send(request, HttpResponse.BodyHandlers.ofString());
        Workload.printReply(response.statusCode(), response.body());
        // Otherwise the JVM waits 0.3 s for the client's selector thread.
        Runtime.getRuntime().halt(0);
    }
}
