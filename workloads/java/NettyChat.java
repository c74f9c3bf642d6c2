import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.http.DefaultFullHttpRequest;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpClientCodec;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslProvider;
import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** One call with Netty. `--tls OPENSSL` is netty-tcnative's BoringSSL, and `--tls JDK` an SSLEngine. */
final class NettyChat {
    private static final int LONGEST_REPLY = 1 << 26;

    public static void main(String[] arguments) throws Exception {
        Workload workload = new Workload(arguments);
        URI url = URI.create(workload.option("url"));
        SslContext tls = SslContextBuilder.forClient()
                .sslProvider(SslProvider.valueOf(workload.option("tls")))
                .trustManager(workload.trust())
                .build();
        Receiver receiver = new Receiver();
        EventLoopGroup loop = new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory());
        try {
            Channel channel = new Bootstrap()
                    .group(loop)
                    .channel(NioSocketChannel.class)
                    .handler(new ChannelInitializer<Channel>() {
                        @Override
                        protected void initChannel(Channel opened) {
                            opened.pipeline().addLast(
                                    tls.newHandler(opened.alloc(), url.getHost(), url.getPort()),
                                    new HttpClientCodec(),
                                    new HttpObjectAggregator(LONGEST_REPLY),
                                    receiver);
                        }
                    })
                    .connect(url.getHost(), url.getPort())
                    .sync()
                    .channel();
            channel.writeAndFlush(request(workload, url));
            receiver.done.get();
            channel.close().sync();
        } finally {
            loop.shutdownGracefully(0, 0, TimeUnit.SECONDS);
        }
    }

    private static FullHttpRequest request(Workload workload, URI url) {
        FullHttpRequest request = new DefaultFullHttpRequest(
                HttpVersion.HTTP_1_1,
                HttpMethod.POST,
                url.getPath() + "/chat/completions",
                Unpooled.copiedBuffer(workload.request(), StandardCharsets.UTF_8));
        request.headers()
                .set("Host", url.getAuthority())
                .set("Authorization", "Bearer " + workload.key)
                .set("Content-Type", "application/json")
                .setInt("Content-Length", request.content().readableBytes());
        return request;
    }

    private static final class Receiver extends SimpleChannelInboundHandler<FullHttpResponse> {
        final CompletableFuture<Void> done = new CompletableFuture<>();

        @Override
        protected void channelRead0(ChannelHandlerContext context, FullHttpResponse response) throws IOException {
            Workload.printReply(response.status().code(), response.content().toString(StandardCharsets.UTF_8));
            done.complete(null);
        }

        @Override
        public void channelInactive(ChannelHandlerContext context) {
            done.completeExceptionally(new IOException("the connection closed before the reply"));
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            done.completeExceptionally(cause);
        }
    }
}
