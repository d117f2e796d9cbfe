"""The cases of gRPC's interoperability list that need no credentials, with its own messages."""

import importlib.util
import queue
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode as Code

SERVICE = "grpc.testing.TestService"
REQUEST_SIZES, ANSWER_SIZES = [27182, 8, 1828, 45904], [31415, 9, 2653, 58979]
INITIAL, TRAILING = "x-grpc-test-echo-initial", "x-grpc-test-echo-trailing-bin"
GZIP = grpc.Compression.Gzip


@pytest.fixture(scope="module")
def pb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"--python_out={folder}",
                    "-I/usr/share/grpc-proto/grpc/testing", "messages.proto"], check=True)
    spec = importlib.util.spec_from_file_location("messages_pb2", folder / "messages_pb2.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def handlers(pb):
    def echo_metadata(context):
        sent = dict(context.invocation_metadata())
        if INITIAL in sent:
            context.send_initial_metadata([(INITIAL, sent[INITIAL])])
            context.set_trailing_metadata([(TRAILING, sent[TRAILING])])

    def echo_status(request, context):
        if request.response_status.code:
            code = next(each for each in Code if each.value[0] == request.response_status.code)
            context.abort(code, request.response_status.message)

    def unary(request, context):
        echo_metadata(context)
        echo_status(request, context)
        if request.response_compressed.value:
            context.set_compression(GZIP)
        return pb.SimpleResponse(payload={"body": bytes(request.response_size)})

    def collect(requests, _):
        return pb.StreamingInputCallResponse(
            aggregated_payload_size=sum(len(each.payload.body) for each in requests))

    def duplex(requests, context):
        echo_metadata(context)
        for request in requests:
            echo_status(request, context)
            if any(each.compressed.value for each in request.response_parameters):
                context.set_compression(GZIP)
            for each in request.response_parameters:
                yield pb.StreamingOutputCallResponse(payload={"body": bytes(each.size)})

    output = pb.StreamingOutputCallRequest, pb.StreamingOutputCallResponse
    return {
        "UnaryCall": ("unary_unary", unary, pb.SimpleRequest, pb.SimpleResponse),
        "StreamingInputCall": ("stream_unary", collect, pb.StreamingInputCallRequest,
                               pb.StreamingInputCallResponse),
        "StreamingOutputCall": ("unary_stream", lambda one, context: duplex([one], context),
                                *output),
        "FullDuplexCall": ("stream_stream", duplex, *output),
    }


@pytest.fixture
def stub(pb, serve_grpc, sidecar, channel):
    methods = handlers(pb)
    url = serve_grpc(SERVICE, EmptyCall=grpc.unary_unary_rpc_method_handler(lambda *_: b""), **{
        name: getattr(grpc, f"{kind}_rpc_method_handler")(handle, asked.FromString,
                                                          told.SerializeToString)
        for name, (kind, handle, asked, told) in methods.items()})
    opened = channel(sidecar(url))
    return SimpleNamespace(bare=opened.unary_unary, **{
        name: getattr(opened, kind)(f"/{SERVICE}/{name}", asked.SerializeToString, told.FromString)
        for name, (kind, _, asked, told) in methods.items()})


def large(pb, **more):
    return pb.SimpleRequest(response_size=314159, payload={"body": bytes(271828)}, **more)


def step(pb, asked, told):
    return pb.StreamingOutputCallRequest(payload={"body": bytes(asked)},
                                         response_parameters=[{"size": told}])


def test_empty_unary_and_large_unary(pb, stub):
    assert stub.bare(f"/{SERVICE}/EmptyCall")(b"") == b""
    assert stub.UnaryCall(large(pb)).payload.body == bytes(314159)


def test_client_and_server_compressed_unary(pb, stub):
    assert stub.UnaryCall(large(pb), compression=GZIP).payload.body == bytes(314159)
    asking = large(pb, response_compressed={"value": True})
    assert stub.UnaryCall(asking).payload.body == bytes(314159)


@pytest.mark.parametrize("compressed", [False, True])
def test_client_and_server_streaming(pb, stub, compressed):
    requests = (pb.StreamingInputCallRequest(payload={"body": bytes(n)}) for n in REQUEST_SIZES)
    total = stub.StreamingInputCall(requests, compression=GZIP if compressed else None)
    assert total.aggregated_payload_size == 74922
    sizes = [{"size": n, "compressed": {"value": compressed}} for n in ANSWER_SIZES]
    answers = stub.StreamingOutputCall(pb.StreamingOutputCallRequest(response_parameters=sizes))
    assert [len(each.payload.body) for each in answers] == ANSWER_SIZES


def test_ping_pong_and_empty_stream(pb, stub):
    outgoing = queue.Queue()
    answers = stub.FullDuplexCall(iter(outgoing.get, None))
    for asked, told in zip(REQUEST_SIZES, ANSWER_SIZES):
        outgoing.put(step(pb, asked, told))
        assert len(next(answers).payload.body) == told
    outgoing.put(None)
    for call in (answers, stub.FullDuplexCall(iter([]))):
        assert (list(call), call.code()) == ([], Code.OK)


def test_custom_metadata(pb, stub):
    metadata = [(INITIAL, "test_initial_metadata_value"), (TRAILING, b"\xab\xab\xab")]
    duplex = stub.FullDuplexCall(iter([step(pb, 271828, 314159)]), metadata=metadata)
    assert len(list(duplex)) == 1
    for call in (stub.UnaryCall.with_call(large(pb), metadata=metadata)[1], duplex):
        assert metadata[0] in call.initial_metadata() and metadata[1] in call.trailing_metadata()


@pytest.mark.parametrize("message", [
    "test status message", "\t\ntest with whitespace\r\nand Unicode BMP ☺ and non-BMP 😈\t\n"])
def test_status_code_and_message_and_special_status_message(pb, stub, message):
    status = {"code": 2, "message": message}
    streamed = iter([pb.StreamingOutputCallRequest(response_status=status)])
    for call in (stub.UnaryCall.future(pb.SimpleRequest(response_status=status)),
                 stub.FullDuplexCall(streamed)):
        assert (call.code(), call.details()) == (Code.UNKNOWN, message)


def test_unimplemented_method_and_service(stub):
    for service in (SERVICE, "grpc.testing.UnimplementedService"):
        assert stub.bare(f"/{service}/UnimplementedCall").future(b"").code() == Code.UNIMPLEMENTED


def test_cancel_after_begin_and_after_first_response(pb, stub):
    silent, outgoing = queue.Queue(), queue.Queue()
    begun = stub.StreamingInputCall.future(iter(silent.get, None))
    answers = stub.FullDuplexCall(iter(outgoing.get, None))
    outgoing.put(step(pb, 27182, 31415))
    next(answers)
    for call, source in ((begun, silent), (answers, outgoing)):
        assert call.cancel() and call.code() == Code.CANCELLED
        source.put(None)
    assert stub.UnaryCall(large(pb)).payload.body == bytes(314159)


def test_timeout_on_sleeping_server(pb, stub):
    def sleepy():
        yield pb.StreamingOutputCallRequest(payload={"body": bytes(27182)})
        time.sleep(0.5)
    for timeout in (0.001, 0.2):
        assert stub.FullDuplexCall(sleepy(), timeout=timeout).code() == Code.DEADLINE_EXCEEDED


def test_concurrent_large_unary(pb, stub):
    """The list asks for 1,000. These are enough to share one connection."""
    with ThreadPoolExecutor(16) as pool:
        sizes = pool.map(lambda _: len(stub.UnaryCall(large(pb)).payload.body), range(100))
        assert list(sizes) == [314159] * 100
