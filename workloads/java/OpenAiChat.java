import com.openai.client.OpenAIClient;
import com.openai.client.okhttp.OpenAIOkHttpClient;
import com.openai.core.http.StreamResponse;
import com.openai.models.chat.completions.ChatCompletionChunk;
import com.openai.models.chat.completions.ChatCompletionCreateParams;
import com.openai.models.chat.completions.ChatCompletionStreamOptions;
import javax.net.ssl.X509TrustManager;

/** One streamed call with OpenAI's own SDK, whose OkHttp uses an SSLSocket. */
final class OpenAiChat {
    public static void main(String[] arguments) throws Exception {
        Workload workload = new Workload(arguments);
        OpenAIClient client = OpenAIOkHttpClient.builder()
                .apiKey(workload.key)
                .baseUrl(workload.option("url"))
                .maxRetries(0)
                .sslSocketFactory(workload.tls().getSocketFactory())
                .trustManager((X509TrustManager) workload.trust().getTrustManagers()[0])
                .build();
        ChatCompletionCreateParams request = ChatCompletionCreateParams.builder()
                .model(workload.option("model"))
                .addUserMessage(workload.option("prompt"))
                .streamOptions(ChatCompletionStreamOptions.builder().includeUsage(true).build())
                .build();
        StringBuilder reply = new StringBuilder();
        try (StreamResponse<ChatCompletionChunk> chunks = client.chat().completions().createStreaming(request)) {
            chunks.stream()
                    .flatMap(chunk -> chunk.choices().stream())
                    .forEach(choice -> choice.delta().content().ifPresent(reply::append));
        }
        Workload.OUT.println(reply);
        client.close();
    }
}
