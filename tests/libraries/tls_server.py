"""tls_server.py PORT CERTIFICATE KEY: HTTPS on loopback that echoes each request's path.

No request is answered until a whole crowd of them is waiting, and /never is not answered at all.
"""
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CROWD = 40
crowd = threading.Barrier(CROWD)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/never":
            self.rfile.read()
            return
        crowd.wait()
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 2 * CROWD


def main() -> None:
    port, certificate, key = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Server(("127.0.0.1", int(port)), Handler)
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    server.serve_forever()


if __name__ == "__main__":
    main()
