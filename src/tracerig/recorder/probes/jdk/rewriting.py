"""The methods through which the JDK's TLS passes plaintext, each wrapped in one that reports it.

The original becomes a static method of the same name, and the wrapper is hidden from stack traces. So a trace
of an exception reads as it would untraced. Each class is complete by itself, since the JVM may take any other
from a CDS archive, unchanged.
"""

from collections.abc import Callable

from tracerig.recorder.probes.hit import Channel, Content
from tracerig.recorder.probes.jdk.bytecode import code
from tracerig.recorder.probes.jdk.classfile import (
    PRIVATE,
    PROTECTED,
    PUBLIC,
    STATIC,
    SYNCHRONIZED,
    SYNTHETIC,
    ClassFile,
    Member,
    u2,
)

Open = Callable[[str, Content], Channel]
Rewrite = Callable[[ClassFile, Open], None]

_BUFFER, _RESULT = "java/nio/ByteBuffer", "javax/net/ssl/SSLEngineResult"
_ONE, _MANY = f"L{_BUFFER};", f"[L{_BUFFER};"
_VIEWS, _REPORT = f"views$tracerig ({_MANY}II){_MANY}", f"report$tracerig (ILjava/lang/Object;{_MANY}I)V"
_MIN = "static java/lang/Math min (II)I"
_JAVA_11 = 55
_HIDDEN = ("Ljdk/internal/vm/annotation/Hidden;", "Ljava/lang/invoke/LambdaForm$Hidden;")
_BYTE_ARRAY = 8
# Up to the end of the random bytes of a ClientHello.
_HELLO_BYTES = 43


def _engine(owner: ClassFile, channel: Open) -> None:
    sent, hello = channel("SSLEngine.wrap", "outbound"), channel("ClientHello", "hello")
    views, report = f"static {owner.name} {_VIEWS}", f"static {owner.name} {_REPORT}"
    consumed, produced = (
        f"aload 7 ; virtual {_RESULT} {name} ()I" for name in ("bytesConsumed", "bytesProduced")
    )
    # What a call produces with no plaintext consumed is part of the handshake.
    _wrap(
        owner,
        f"wrap ({_MANY}II{_ONE})L{_RESULT};",
        f"""aload 1 ; iload 2 ; iload 3 ; {views} ; astore 5
        {_array_of("aload 4")} ; int 0 ; int 1 ; {views} ; astore 6
        aload 0 ; aload 1 ; iload 2 ; iload 3 ; aload 4 ; ORIGINAL ; astore 7
        int {sent.tag} ; aload 0 ; aload 5 ; {consumed} ; {report}
        int {hello.tag} ; aload 0 ; aload 6 ; {produced} ; int {_HELLO_BYTES} ; {_MIN}
        {consumed} ; int {_HELLO_BYTES} ; imul ; isub ; {report}
        aload 7 ; areturn""",
    )
    _wrap(
        owner,
        f"unwrap ({_ONE}{_MANY}II)L{_RESULT};",
        f"""aload 2 ; iload 3 ; iload 4 ; {views} ; astore 5
        aload 0 ; aload 1 ; aload 2 ; iload 3 ; iload 4 ; ORIGINAL ; astore 7
        int {channel("SSLEngine.unwrap", "inbound").tag} ; aload 0 ; aload 5 ; {produced} ; {report}
        aload 7 ; areturn""",
    )
    _add_views(owner)
    _add_report(owner, sent)


def _socket_output(owner: ClassFile, channel: Open) -> None:
    """By here the handshake is done. The report comes first, so that no reply can precede it."""
    sent = channel("SSLSocket.write", "outbound")
    _wrap(
        owner,
        "deliver ([BII)V",
        f"""int {sent.tag} ; aload 0 ; getfield tc ; {_array_of(_SLICE)} ; iload 3
        static {owner.name} {_REPORT}
        aload 0 ; aload 1 ; iload 2 ; iload 3 ; ORIGINAL ; return""",
    )
    _add_report(owner, sent)


def _socket_input(owner: ClassFile, channel: Open) -> None:
    received = channel("SSLSocket.read", "inbound")
    _wrap(
        owner,
        "read ([BII)I",
        f"""aload 0 ; aload 1 ; iload 2 ; iload 3 ; ORIGINAL ; istore 4
        int {received.tag} ; aload 0 ; getfield this$0 ; getfield conContext
        {_array_of(_SLICE)} ; iload 4 ; static {owner.name} {_REPORT}
        iload 4 ; ireturn""",
    )
    _add_report(owner, received)


# Each raises LookupError if the class is not as it is in Java 11 to 25.
REWRITERS: dict[bytes, Rewrite] = {
    b"sun/security/ssl/SSLEngineImpl.class": _engine,
    b"sun/security/ssl/SSLSocketOutputRecord.class": _socket_output,
    b"sun/security/ssl/SSLSocketImpl$AppInputStream.class": _socket_input,
}

_SLICE = f"aload 1 ; iload 2 ; iload 3 ; static {_BUFFER} wrap ([BII){_ONE}"


def _array_of(buffer: str) -> str:
    return f"int 1 ; anewarray {_BUFFER} ; dup ; int 0 ; {buffer} ; aastore"


def _wrap(owner: ClassFile, signature: str, text: str) -> None:
    name, descriptor = signature.split()
    original = owner.take_method(name, descriptor)
    static = f"(L{owner.name};{descriptor[1:]}"
    flags = original.flags & ~(PUBLIC | PROTECTED | SYNCHRONIZED) | PRIVATE | STATIC
    body = code(owner, text.replace("ORIGINAL", f"static {owner.name} {name} {static}"))
    annotations = u2(len(_HIDDEN)) + b"".join(u2(owner.utf8(each), 0) for each in _HIDDEN)
    hidden = owner.attribute("RuntimeVisibleAnnotations", annotations)
    owner.methods += [
        original._replace(flags=flags, descriptor=owner.utf8(static)),
        original._replace(attributes=u2(2) + body + hidden),
    ]


def _add(owner: ClassFile, signature: str, text: str, variables: list[str]) -> None:
    name, descriptor = map(owner.utf8, signature.split())
    owner.methods.append(
        Member(PRIVATE | STATIC | SYNTHETIC, name, descriptor, u2(1) + code(owner, text, variables))
    )


def _add_views(owner: ClassFile) -> None:
    """views(buffers, offset, length) has their positions before a call. It never throws."""
    text = f"""aload 0 ; iload 1 ; iload 1 ; iload 2 ; iadd
        static java/util/Arrays copyOfRange ([Ljava/lang/Object;II)[Ljava/lang/Object;
        checkcast {_MANY} ; astore 0
    next:
        iload 2 ; ifle done ; iinc 2 -1
        aload 0 ; iload 2 ; aload 0 ; iload 2 ; aaload ; virtual {_BUFFER} duplicate (){_ONE}
        aastore ; goto next
    done:
        aload 0 ; areturn
    failed:
        pop ; int 0 ; anewarray {_BUFFER} ; areturn"""
    _add(owner, _VIEWS, text, [_MANY, "I", "I"])


def _add_report(owner: ClassFile, channel: Channel) -> None:
    """report(tag, connection, views, count) writes that many of their bytes to the engine."""
    package = "jdk/internal/access" if owner.major > _JAVA_11 else "jdk/internal/misc"
    access, descriptor = f"{package}/JavaIOFileDescriptorAccess", "java/io/FileDescriptor"
    view, put = "aload 2 ; iload 4 ; aaload", f"virtual {_BUFFER} putInt (I){_ONE}"
    text = f"""int 0 ; istore 4 ; int 0 ; istore 5 ; aconst_null ; astore 6
    next:
        iload 3 ; ifle done
        {view} ; virtual {_BUFFER} remaining ()I ; iload 3 ; {_MIN} ; int {channel.most_bytes} ; {_MIN}
        istore 5 ; iload 5 ; ifgt some ; iinc 4 1 ; goto next
    some:
        iload 5 ; int 8 ; iadd ; newarray {_BYTE_ARRAY} ; astore 6
        aload 6 ; static {_BUFFER} wrap ([B){_ONE} ; iload 0 ; {put}
        aload 1 ; static java/lang/System identityHashCode (Ljava/lang/Object;)I ; {put} ; pop
        {view} ; aload 6 ; int 8 ; iload 5 ; virtual {_BUFFER} get ([BII){_ONE} ; pop
        new java/io/FileOutputStream ; dup ; new {descriptor} ; dup ; special {descriptor} <init> ()V ; dup
        static {package}/SharedSecrets getJavaIOFileDescriptorAccess ()L{access};
        swap ; int {channel.descriptor} ; interface {access} set (L{descriptor};I)V 3
        special java/io/FileOutputStream <init> (L{descriptor};)V
        aload 6 ; virtual java/io/FileOutputStream write ([B)V
        iload 3 ; iload 5 ; isub ; istore 3 ; goto next
    done:
        return
    failed:
        pop ; return"""
    _add(owner, _REPORT, text, ["I", "java/lang/Object", _MANY, "I", "I", "I", "[B"])
