"""librdkafka's mock broker behind a relay, and a schema registry written from its API reference."""

import json
import socket
import ssl
import struct
import uuid
from urllib.parse import unquote

from confluent_kafka import Producer
from support import Relay, Service

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36
UNSUPPORTED_VERSION, SASL_FAILED = 35, 58


def receive(connection):
    def exactly(count):
        data = b""
        while len(data) < count:
            if not (part := connection.recv(count - len(data))):
                raise EOFError
            data += part
        return data

    return exactly(int.from_bytes(exactly(4)))


def framed(message):
    return len(message).to_bytes(4) + message


class Broker(Relay):
    """The mock refuses new versions of ApiVersions in a malformed way, names its own port, and has
    neither TLS nor SASL. The relay makes up for those."""

    def __init__(self, certificate=None, login=None):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.direct, self.login, self.tls = f"127.0.0.1:{broker.port}", login, None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*certificate)
        self.fetched_bytes = 0
        super().__init__(broker.port)

    def send(self, topic, records, **settings):
        for key, value in records:
            self.producer.produce(topic, value, key, **settings)
        assert self.producer.flush(30) == 0

    def carry(self, client, server):
        client = self.tls.wrap_socket(client, server_side=True) if self.tls else client
        own, relayed = (b"127.0.0.1" + port.to_bytes(4) for port in (self.target, self.port))
        is_admitted = not self.login
        with client:
            while True:
                request = receive(client)
                kind, version = struct.unpack_from(">hh", request)
                answer = request[4:8]
                if kind == API_VERSIONS and version > 2:
                    answer += struct.pack(">hihhh", UNSUPPORTED_VERSION, 1, API_VERSIONS, 0, 2)
                elif kind == SASL_HANDSHAKE:
                    answer += struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
                elif kind == SASL_AUTHENTICATE:
                    is_admitted = request.endswith("\0{}\0{}".format(*self.login).encode())
                    answer += struct.pack(">hhiq", 0 if is_admitted else SASL_FAILED, -1, 0, 0)
                elif kind == API_VERSIONS or is_admitted:
                    server.sendall(framed(request))
                    answer = receive(server).replace(own, relayed)
                    self.fetched_bytes += len(answer) if kind == 1 else 0
                    answer = with_sasl(answer) if kind == API_VERSIONS else answer
                else:
                    return client.shutdown(socket.SHUT_RDWR)
                self.forward(client, framed(answer))


def with_sasl(versions):
    count = int.from_bytes(versions[6:10]) + 2
    added = struct.pack(">6h", SASL_HANDSHAKE, 1, 1, SASL_AUTHENTICATE, 1, 1)
    return versions[:6] + count.to_bytes(4) + added + versions[10:]


class Registry(Service):
    def __init__(self):
        self.schemas, self.subjects, self.is_down = [], {}, False
        # The statuses of the next answers to Freshet, which only reads.
        self.troubles = []
        # A registry is sent a Protobuf descriptor, and gives it back as source text.
        self.protobuf_source = None
        super().__init__()

    def entry(self, number, subject=None):
        entry = self.schemas[number - 1] | {"id": number, "guid": str(uuid.UUID(int=number))}
        if entry.get("schemaType") == "AVRO":
            del entry["schemaType"]
        if entry.get("schemaType") == "PROTOBUF":
            entry["schema"] = self.protobuf_source
        if subject:
            entry |= {"subject": subject, "version": self.subjects[subject].index(number) + 1}
        return 200, entry

    def answer(self, request):
        if self.troubles and request.command == "GET":
            return self.troubles.pop(0), {}
        if self.is_down:
            return 500, {"error_code": 50001, "message": "Error in the backend datastore"}
        match request.command, [unquote(part) for part in request.route.strip("/").split("/")]:
            case "POST", ["subjects", subject, *_]:
                if (schema := json.loads(request.body)) not in self.schemas:
                    self.schemas.append(schema)
                number, versions = (
                    self.schemas.index(schema) + 1,
                    self.subjects.setdefault(subject, []),
                )
                if number not in versions:
                    versions.append(number)
                return self.entry(number, subject)
            case "GET", ["subjects", subject, "versions", version] if subject in self.subjects:
                at = -1 if version == "latest" else int(version) - 1
                return self.entry(self.subjects[subject][at], subject)
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return self.entry(int(number))
            case "GET", ["schemas", "guids", guid]:
                return self.entry(uuid.UUID(guid).int)
            case _, ["schemas", *_]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 40401, "message": "Subject not found"}
