FROM scratch
ARG TARGETARCH
# An artifact of the build job.
COPY dist/shop-$TARGETARCH /shop
ENTRYPOINT ["/shop"]
