FROM busybox:1.37
COPY public /srv
USER nobody
EXPOSE 8080
CMD ["httpd", "-f", "-p", "8080", "-h", "/srv"]
