"""`fatwood serve`: who may call it, what it refuses, and how sessions and operations end."""

import re
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from conftest import FATWOOD, connect, serving, wait_for
from pyspark import errors
from pyspark.sql.connect import functions as F
from pyspark.sql.connect import proto

SERVICE = proto.base_pb2.DESCRIPTOR.services_by_name["SparkConnectService"]


def channel_to(url):
    return grpc.insecure_channel("127.0.0.1:" + re.search(r":(\d+)/", url)[1])


def token_of(url):
    return [("authorization", "Bearer " + url.rpartition("=")[2])]


def call(url, method, message, metadata):
    with channel_to(url) as channel:
        return list(channel.unary_stream(method)(message, metadata=metadata))


def field(number, length):
    """The bytes before a field of Protocol Buffers that is so long."""
    head = bytearray([number << 3 | 2])
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length])


@pytest.mark.parametrize("metadata", [[], [("authorization", "Bearer ")], [("authorization", "Bearer wrong")]])
def test_without_the_token_no_call_is_answered(url, metadata):
    methods = [f"/{SERVICE.full_name}/{method.name}" for method in SERVICE.methods]
    for method in [*methods, "/fatwood.Rdds/Order"]:
        with pytest.raises(grpc.RpcError) as refusal:
            call(url, method, b"", metadata)
        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_an_oversized_message_is_refused(url):
    with pytest.raises(grpc.RpcError, match="too large"):
        call(url, f"/{SERVICE.full_name}/ExecutePlan", bytes(129 << 20), token_of(url))


def test_a_message_that_is_nested_too_deeply_is_refused(url, spark):
    # From the inside out: a relation whose field 8 is a limit, whose field 1 is a relation.
    heads, length = [], 0
    for number in [*[1, 8] * 100_000, 1, 3]:
        heads.append(field(number, length))
        length += len(heads[-1])
    message = proto.ExecutePlanRequest(session_id="deep").SerializeToString() + b"".join(reversed(heads))
    with pytest.raises(grpc.RpcError, match="nested more than 2000 deep"):
        call(url, f"/{SERVICE.full_name}/ExecutePlan", message, token_of(url))
    assert spark.range(3).count() == 3


@pytest.mark.parametrize("flags", [[], ["--no-token"]])
def test_another_address_needs_tls(flags):
    job = subprocess.run(
        [FATWOOD, "serve", "--listen", "0.0.0.0:0", *flags], capture_output=True, timeout=60, check=False
    )
    assert job.returncode != 0
    assert b"needs a token, and TLS" in job.stderr


def test_nobody_else_can_listen_at_the_servers_name(url):
    port = int(re.search(r":(\d+)/", url)[1])
    for address, family in [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)]:
        with pytest.raises(OSError):
            socket.create_server((address, port), family=family)


def test_a_client_connects_over_tls(tmp_path):
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run(["openssl", *certificate.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True)
    with serving(tmp_path, "--tls-cert", "cert", "--tls-key", "key") as url:
        credentials = grpc.ssl_channel_credentials((tmp_path / "cert").read_bytes())
        stub = proto.SparkConnectServiceStub(grpc.secure_channel(re.search(r"localhost:\d+", url)[0], credentials))
        request = proto.AnalyzePlanRequest(session_id="tls", spark_version={})
        assert stub.AnalyzePlan(request, metadata=token_of(url)).spark_version.version.startswith("4.")
        with pytest.raises(grpc.RpcError):
            proto.SparkConnectServiceStub(channel_to(url)).AnalyzePlan(request, metadata=token_of(url))


def test_sessions_are_apart(url, spark):
    other = connect(url)
    spark.range(1).createOrReplaceTempView("mine")
    spark.conf.set("my.own", "1")
    spark.udf.register("own", lambda: "text")
    assert not other.catalog.tableExists("mine")
    assert other.conf.get("my.own", None) is None
    with pytest.raises(errors.AnalysisException, match="unknown function"):
        other.sql("SELECT own()").collect()
    other.stop()


def test_a_session_expires(tmp_path):
    with serving(tmp_path, "--session-timeout", "1") as url:
        session = connect(url)
        assert session.range(2).count() == 2
        time.sleep(3)
        with pytest.raises(errors.PySparkException, match="the session has expired"):
            session.range(2).count()
        session.stop()


def test_a_client_reattaches_and_gets_each_row_once(url, spark):
    stub = proto.SparkConnectServiceStub(channel_to(url))
    names = {"session_id": str(uuid.uuid4()), "operation_id": str(uuid.uuid4())}
    plan = spark.range(3_000_000)._plan.to_proto(spark.client)
    request = proto.ExecutePlanRequest(
        plan=plan, request_options=[{"reattach_options": {"reattachable": True}}], **names
    )
    stream = stub.ExecutePlan(request, metadata=token_of(url))
    responses = [next(stream) for _ in range(3)]
    stream.cancel()

    again = proto.ReattachExecuteRequest(last_response_id=responses[-1].response_id, **names)
    responses += stub.ReattachExecute(again, metadata=token_of(url))
    rows = 0
    for batch in (response.arrow_batch for response in responses if response.HasField("arrow_batch")):
        assert batch.start_offset == rows
        rows += batch.row_count
    assert rows == 3_000_000
    assert responses[-1].HasField("result_complete")


def test_an_interrupt_cancels_a_query(spark):
    slow = spark.range(1).select(F.udf(lambda _: time.sleep(600))("id"))
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(slow.collect)
        wait_for(spark.interruptAll)
        with pytest.raises(errors.PySparkException, match="OPERATION_CANCELED"):
            rows.result(30)
    assert spark.range(3).count() == 3


@pytest.mark.parametrize(
    ("statement", "exception", "condition"),
    [
        ("SELEC 1", errors.ParseException, "PARSE_SYNTAX_ERROR"),
        ("SELECT absent FROM range(1)", errors.AnalysisException, "UNRESOLVED_COLUMN.WITH_SUGGESTION"),
        ("SELECT * FROM absent", errors.AnalysisException, "TABLE_OR_VIEW_NOT_FOUND"),
        ("USE absent", errors.AnalysisException, "SCHEMA_NOT_FOUND"),
        ("SELECT absent(1)", errors.AnalysisException, "UNRESOLVED_ROUTINE"),
        ("SELECT id FROM range(1) a, range(1) b", errors.AnalysisException, "AMBIGUOUS_REFERENCE"),
        ("SELECT * FROM parquet.`/absent/file`", errors.AnalysisException, "PATH_NOT_FOUND"),
        ("SELECT * FROM parquet.`absent*`", errors.AnalysisException, "PATH_NOT_FOUND"),
        ("SELECT 1 / id FROM range(1)", errors.ArithmeticException, "DIVIDE_BY_ZERO"),
        ("SELECT 9223372036854775807 + id FROM range(2)", errors.ArithmeticException, "ARITHMETIC_OVERFLOW"),
        ("SELECT CAST('x' || id AS INT) FROM range(1)", errors.NumberFormatException, "CAST_INVALID_INPUT"),
        ("SELECT CAST('x' || id AS DATE) FROM range(1)", errors.DateTimeException, "CAST_INVALID_INPUT"),
    ],
)
def test_an_error_has_pysparks_class(spark, statement, exception, condition):
    with pytest.raises(exception) as failure:
        spark.sql(statement).collect()
    assert failure.value.getCondition() == condition


def test_an_existing_output_is_not_replaced(spark, tmp_path):
    spark.range(2).write.parquet(str(tmp_path / "rows"))
    with pytest.raises(errors.AnalysisException, match="PATH_ALREADY_EXISTS"):
        spark.range(1).write.parquet(str(tmp_path / "rows"))
    assert spark.read.parquet(str(tmp_path / "rows")).count() == 2
